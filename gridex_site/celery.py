"""The Celery app and its schedule."""

import logging
import os
from typing import Any

from celery import Celery, Task
from celery.beat import ScheduleEntry, Scheduler
from django.conf import settings
from django.db import InterfaceError, OperationalError
from kombu.exceptions import OperationalError as BrokerError
from redis import RedisError

from exerciser.core.queues import MAIN_QUEUE, SLOW_QUEUE
from exerciser.core.text import strip_control_characters

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gridex_site.settings")
# Django's system checks would import the dashboard into every worker.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

logger = logging.getLogger(__name__)


# Task name: (queue, interval in seconds, interval in the sandbox).
SCHEDULE = {
    "exerciser.tasks.submission.dispatch_reconciliation": (MAIN_QUEUE, 1, 1),
    "exerciser.tasks.health.run_health_assessment": (MAIN_QUEUE, 15, 3),
    "exerciser.tasks.connections.dispatch_connection_checks": (MAIN_QUEUE, 5, 2),
    "exerciser.tasks.housekeeping.prune_expired_data": (MAIN_QUEUE, 3600, 3600),
    "exerciser.tasks.capacity.run_pool_sampler": (SLOW_QUEUE, 5, 2),
    "exerciser.tasks.health.send_alerts": (SLOW_QUEUE, 10, 10),
    "exerciser.tasks.incidents.run_incident_detection": (SLOW_QUEUE, 60, 10),
    "exerciser.tasks.matching.dispatch_match_analysis": (SLOW_QUEUE, 60, 15),
}
if settings.GRIDEX_TOPOLOGY_URL:
    SCHEDULE["exerciser.tasks.topology.sync_topology_if_due"] = (SLOW_QUEUE, 60, 60)
if settings.GRIDEX_SANDBOX:
    SCHEDULE["gridex_site.sandbox.tasks.renew_sandbox_tokens"] = (MAIN_QUEUE, 60, 60)
    SCHEDULE["gridex_site.sandbox.tasks.extend_simulated_history"] = (SLOW_QUEUE, 30, 30)
MAX_BACKLOG = 100
_DEADLINE_HEADER = "gridex_deadline"


class BrokerClockCelery(Celery):
    """Measures `expires` on the broker's clock. Celery compares the sender's clock with the worker's."""

    def read_broker_time(self) -> float:
        with self.connection_or_acquire() as connection:
            seconds, microseconds = connection.default_channel.client.time()
        return float(seconds + microseconds / 1e6)

    def send_task(self, *args: Any, **options: Any) -> Any:
        if expiry_seconds := options.pop("expires", None):
            deadline = self.read_broker_time() + expiry_seconds
            options["headers"] = {**(options.get("headers") or {}), _DEADLINE_HEADER: deadline}
        return super().send_task(*args, **options)


class PeriodicTask(Task):  # type: ignore[type-arg]
    """Skips an expired message, and logs a database outage as one warning per run, without a traceback."""

    app: BrokerClockCelery
    throws = (OperationalError, InterfaceError)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        deadline = self.request.get(_DEADLINE_HEADER)
        if deadline and self.app.read_broker_time() > deadline:
            return None
        return self.run(*args, **kwargs)

    def on_failure(self, exc: Exception, task_id: str, args: Any, kwargs: Any, einfo: Any) -> None:
        if isinstance(exc, self.throws):
            logger.warning("%s could not use the database: %s", self.name, strip_control_characters(str(exc)))


class BackpressureScheduler(Scheduler):
    """Skips queues with MAX_BACKLOG messages or more. Unlike the default scheduler, it has no state file."""

    def apply_async(self, entry: ScheduleEntry, *args: Any, **kwargs: Any) -> Any:
        queue, _, _ = SCHEDULE[str(entry.task)]
        try:
            with self.app.connection_or_acquire() as connection:
                backlog = connection.default_channel.queue_declare(queue).message_count
        except (RedisError, BrokerError) as error:
            logger.warning("%s could not be sent, as the broker does not answer: %s", entry.task, error)
            return None
        return super().apply_async(entry, *args, **kwargs) if backlog < MAX_BACKLOG else None


app = BrokerClockCelery(
    "gridex",
    broker=settings.REDIS_URL,
    task_cls=PeriodicTask,
    include=sorted({task.rpartition(".")[0] for task in SCHEDULE}),
)
app.conf.update(
    task_default_queue=MAIN_QUEUE,
    task_ignore_result=True,
    # Otherwise beat schedules its celery.backend_cleanup task.
    result_expires=None,
    # A blocked process must not prefetch tasks that an idle process could run.
    worker_prefetch_multiplier=1,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    broker_transport_options={"socket_connect_timeout": 5, "socket_keepalive": True},
    beat_scheduler=f"{__name__}:BackpressureScheduler",
    beat_schedule={
        # A message expires after its interval (at least 10 seconds), when the next one supersedes it.
        task: {"task": task, "schedule": interval, "options": {"queue": queue, "expires": max(interval, 10)}}
        for task, (queue, default_interval, sandbox_interval) in SCHEDULE.items()
        for interval in [sandbox_interval if settings.GRIDEX_SANDBOX else default_interval]
    },
)

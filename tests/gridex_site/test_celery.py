import time

import pytest
import redis
import time_machine
from celery import Celery
from celery.app.trace import build_tracer

from exerciser.core.queues import MAIN_QUEUE
from gridex_site.celery import MAX_BACKLOG, BackpressureScheduler, BrokerClockCelery, PeriodicTask, app


def test_scheduler_skips_queue_while_backlog_is_at_maximum(redis_url):
    task = "exerciser.tasks.submission.dispatch_reconciliation"
    broker = redis.Redis.from_url(redis_url.replace("redis+socket", "unix"))
    with Celery(set_as_current=False) as test_app, broker:
        test_app.conf.update(broker_url=redis_url, beat_schedule=app.conf.beat_schedule)
        scheduler = BackpressureScheduler(test_app)
        entry = scheduler.schedule[task]

        for _ in range(MAX_BACKLOG + 5):
            scheduler.apply_async(entry)
        assert broker.llen(MAIN_QUEUE) == MAX_BACKLOG

        broker.delete(MAIN_QUEUE)
        scheduler.apply_async(entry)
        assert broker.llen(MAIN_QUEUE) == 1
        broker.delete(MAIN_QUEUE)


@pytest.mark.parametrize("sender_clock_offset", [-3600, 3600])
def test_expiry_is_independent_of_clock_skew(redis_url, sender_clock_offset):
    executed_labels = []
    with BrokerClockCelery(
        broker=redis_url, task_cls=PeriodicTask, set_as_current=False, fixups=[]
    ) as test_app:
        test_app.conf.update(task_default_queue="clock-skew", task_ignore_result=True)

        @test_app.task(shared=False, lazy=False)
        def record_label(label):
            executed_labels.append(label)

        with time_machine.travel(time.time() + sender_clock_offset):
            record_label.apply_async(["expired"], expires=1e-6)
            record_label.apply_async(["current"], expires=600)
        # A worker would install signal handlers and logging in this process, so use only its tracer.
        trace_task = build_tracer(record_label.name, record_label, app=test_app, propagate=True)
        with test_app.connection_for_read() as connection:
            for _ in range(2):
                message = connection.default_channel.basic_get("clock-skew", no_ack=True)
                assert message.headers["expires"] is None
                trace_task(message.headers["id"], message.decode()[0], {}, message.headers)
    assert executed_labels == ["current"]

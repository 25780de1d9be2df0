"""Start, restart and stop a group of services."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

from gridex_site.stack.process import ManagedService

MAX_RESTART_DELAY = 30
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class StopRequested(BaseException):
    pass


def install_stop_handlers() -> None:
    """Raise StopRequested on the first stop signal, and ignore later ones so that cleanup completes."""

    def request_stop(signal_number: int, frame: FrameType | None) -> None:
        for stop_signal in _STOP_SIGNALS:
            signal.signal(stop_signal, signal.SIG_IGN)
        raise StopRequested

    for stop_signal in _STOP_SIGNALS:
        is_under_nohup = stop_signal == signal.SIGHUP and signal.getsignal(stop_signal) == signal.SIG_IGN
        if not is_under_nohup:
            signal.signal(stop_signal, request_stop)


@contextmanager
def run_service_group(services: Sequence[ManagedService]) -> Iterator[None]:
    try:
        for service in services:
            service.start()
        for service in services:
            service.wait_until_ready()
        yield
    finally:
        for service in services:
            service.request_stop()
        for service in services:
            service.stop()


def supervise_services(services: Sequence[ManagedService], write_line: Callable[[str], None]) -> NoReturn:
    """Restart a service immediately if a signal killed it, and with exponential backoff if it exited."""
    restart_delays = {service.name: 0.5 for service in services}
    while True:
        time.sleep(0.5)
        for service in services:
            service.trim_log()
            status, uptime = service.exit_status, time.monotonic() - service.started_at
            if status is None:
                if uptime > MAX_RESTART_DELAY:
                    restart_delays[service.name] = 0.5
            elif status < 0 or uptime >= restart_delays[service.name]:
                if status >= 0:
                    restart_delays[service.name] = min(2 * restart_delays[service.name], MAX_RESTART_DELAY)
                exit_description = (
                    f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
                )
                write_line(
                    f"{service.name} {exit_description}, and is being restarted. See {service.log_path}"
                )
                service.start()

"""Run the real web server on the benchmark database, with a persistent-connection client."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPConnection, RemoteDisconnected
from pathlib import Path

from benchmarks.harness import GRIDEX_EXECUTABLE
from gridex_site.sandbox.pool import find_free_port
from gridex_site.stack.process import ManagedService

# By scale: the target for a page, as a multiple of the time of /healthz.
MAX_HEALTHZ_RATIO = {1: 10, 10: 30}
BROWSER_HEADERS = {"Accept-Encoding": "gzip, deflate, br, zstd"}


class HttpClient:
    def __init__(self, port: int) -> None:
        self.port = port
        self._connection = HTTPConnection("127.0.0.1", port, timeout=120)

    def get(self, path: str, headers: dict[str, str] | None = None) -> bytes:
        """Return the response body without decompressing it. Raise OSError unless the status is 200."""
        try:
            return self._send_request(path, headers or {})
        except RemoteDisconnected, ConnectionResetError, BrokenPipeError:
            # Servers close idle connections, so reconnect once.
            self._connection.close()
            return self._send_request(path, headers or {})

    def is_responding(self, path: str) -> bool:
        try:
            self.get(path)
        except OSError:
            self._connection.close()
            return False
        return True

    def _send_request(self, path: str, headers: dict[str, str]) -> bytes:
        self._connection.request("GET", path, headers=headers)
        response = self._connection.getresponse()
        body = response.read()
        if response.status != HTTPStatus.OK:
            raise OSError(f"{path} gave status {response.status}: {body[:200]!r}")
        return body


@contextmanager
def run_web_server(scratch_directory: Path) -> Iterator[HttpClient]:
    """Run `gridex web` and yield a client for it."""
    client = HttpClient(find_free_port())
    command = [GRIDEX_EXECUTABLE, "web", f"--port={client.port}"]
    with ManagedService(
        "gridex web", command, scratch_directory / "web.log", {}, lambda: client.is_responding("/healthz")
    ).run_in_background():
        yield client

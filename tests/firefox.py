"""Controls the system's Firefox through WebDriver BiDi. Playwright sends commands that Firefox ESR lacks."""

import json
import shutil
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

from gridex_site.sandbox.pool import find_free_port
from gridex_site.stack.process import ManagedService
from tests.browser import TIMEOUT_MS


class FirefoxTab:
    def __init__(self, socket):
        self._socket, self._command_ids = socket, count()
        self.errors = []
        self.send_command("session.new", capabilities={})
        self.send_command("session.subscribe", events=["log.entryAdded"])
        self._context = self.send_command("browsingContext.create", type="tab")["context"]

    def send_command(self, method, **parameters):
        self._socket.send(json.dumps({"id": next(self._command_ids), "method": method, "params": parameters}))
        while (message := json.loads(self._socket.recv(TIMEOUT_MS / 1000)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open_url(self, url):
        self.send_command("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def wait_for_value(self, expression):
        """Return the JSON value of the JavaScript `expression` as soon as it is truthy."""
        script = f"""(async () => {{
            while (!({expression})) await new Promise((resolve) => setTimeout(resolve, 50));
            return JSON.stringify({expression});
        }})()"""
        response = self.send_command(
            "script.evaluate", expression=script, target={"context": self._context}, awaitPromise=True
        )
        assert response["type"] == "success", response
        return json.loads(response["result"]["value"])

    def perform_mouse_actions(self, *actions):
        sources = [{"type": "pointer", "id": "mouse", "actions": actions}]
        self.send_command("input.performActions", context=self._context, actions=sources)


@contextmanager
def open_firefox_tab(profile_directory):
    """Start a Firefox that resolves only localhost, and yield a tab in it."""
    firefox = shutil.which("firefox-esr") or shutil.which("firefox")
    assert firefox, "firefox-esr is not on PATH; scripts/test installs it"
    (profile_directory / "user.js").write_text('user_pref("network.dns.disabled", true);\n')
    port, log_path = find_free_port(), profile_directory / "firefox.log"
    command = [firefox, "--headless", "--profile", str(profile_directory), f"--remote-debugging-port={port}"]
    environment = {"HOME": str(profile_directory)}
    service = ManagedService(
        "Firefox", command, log_path, environment, (profile_directory / "WebDriverBiDiServer.json").exists
    )
    with service.run_in_background(), connect(f"ws://127.0.0.1:{port}/session", proxy=None) as socket:
        yield FirefoxTab(socket)

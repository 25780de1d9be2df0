"""A webhook server on loopback that records the alerts it receives."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread


class WebhookReceiver(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _WebhookHandler)
        self.address = f"json://127.0.0.1:{self.server_port}/hook"
        self.alerts = []
        self.is_failing = False

    @property
    def titles(self):
        return [alert["title"] for alert in self.alerts]


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.server.is_failing:
            self.server.alerts.append(alert)
        self.send_response(503 if self.server.is_failing else 200)
        self.end_headers()

    def log_message(self, *args):
        pass


@contextmanager
def run_webhook_receiver():
    with WebhookReceiver() as receiver:
        Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()

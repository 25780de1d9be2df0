"""Mail alerts, delivered through Apprise to an SMTP server on loopback."""

import socket
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

from exerciser.models.alerts import Alert, AlertTarget
from tests.exerciser.health.alerts.test_alerts import (
    GRACE_SECONDS,
    advance_and_send_alerts,
    simulate_outage,
    simulate_recovery,
)

RECIPIENT = "operators@example.org"


class MailHandler:
    def __init__(self):
        self.envelopes = []
        self.is_failing = False

    @property
    def messages(self):
        return [message_from_bytes(envelope.content, policy=policy.default) for envelope in self.envelopes]

    async def handle_DATA(self, server, session, envelope):
        if self.is_failing:
            return "451 Try again later"
        self.envelopes.append(envelope)
        return "250 OK"


@pytest.fixture
def mailbox(db):
    """The handler of an SMTP server that is the address of an alert target."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    controller = Controller(MailHandler(), "127.0.0.1", port, server_hostname="localhost", ready_timeout=60)
    controller.start()
    address = f"mailto://127.0.0.1:{port}?from=gridex@example.org&to={RECIPIENT}"
    AlertTarget.objects.create(name="mail", address=address).full_clean()
    yield controller.handler
    controller.stop()


def test_outage_mails_failure_and_recovery(health_scenario, mailbox, settings):
    name = "Université <b>Nord"
    site = health_scenario.create_site(name, resource="ce.example.org")
    simulate_outage(health_scenario, site, GRACE_SECONDS)
    simulate_recovery(health_scenario, site)
    assert [envelope.rcpt_tos for envelope in mailbox.envelopes] == [[RECIPIENT]] * 2
    failure, recovery = mailbox.messages
    assert failure["Subject"] == f"gridex: {name} is Failing"
    assert recovery["Subject"] == f"gridex: {name} has recovered"
    body = failure.get_body(["plain"]).get_content()
    assert "Unreachable" in body and settings.GRIDEX_URL + site.get_absolute_url() in body


def test_rejected_mail_is_retried(health_scenario, mailbox):
    mailbox.is_failing = True
    simulate_outage(health_scenario, health_scenario.create_site(), GRACE_SECONDS)
    alert = Alert.objects.get()
    assert alert.sent is None and alert.error
    mailbox.is_failing = False
    advance_and_send_alerts(health_scenario, 15)
    assert [message["Subject"] for message in mailbox.messages] == ["gridex: alpha is Failing"]

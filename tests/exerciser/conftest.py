import pytest

from tests.exerciser.health.receiver import run_webhook_receiver
from tests.exerciser.health.scenario import HealthScenario


@pytest.fixture
def health_scenario(db, time_machine):
    return HealthScenario(lambda timestamp: time_machine.move_to(timestamp, tick=False))


@pytest.fixture
def webhook_receiver():
    with run_webhook_receiver() as receiver:
        yield receiver

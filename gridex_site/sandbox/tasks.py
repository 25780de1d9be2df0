from celery import shared_task

from exerciser.simulation.generator import extend_simulations
from gridex_site.sandbox import scenario


@shared_task
def extend_simulated_history() -> None:
    extend_simulations()


@shared_task
def renew_sandbox_tokens() -> None:
    scenario.write_sandbox_tokens(scenario.create_sandbox_ce(scenario.create_sandbox_grid()))

"""The sandbox: six sites on a private grid, two healthy and four with injected failures."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.db import transaction
from django.db.models import Value
from django.db.models.functions import Replace

from exerciser.core.errors import GridexError
from exerciser.models.pools import Pool
from exerciser.models.sites import Category, Site
from exerciser.sites.institutions import get_or_create_institution
from gridex_site.home import get_state_directory, write_file_atomically
from gridex_site.sandbox.authority import TOKEN_SUBJECT
from gridex_site.sandbox.ce import PrivateCE
from gridex_site.sandbox.checks import create_sandbox_checks
from gridex_site.sandbox.pool import CondorDaemon, PrivateGrid, define_schedd, define_startd

POOL_NAME = "sandbox"
_UNMAPPED_SUBJECT = "unmapped"
_CE_DESCRIPTION = "A healthy HTCondor-CE that accepts a SciToken and routes jobs to its batch system."

_FAILING_HOOK_SCRIPT = """\
#!/bin/sh
echo 'HookStatusCode = 30'
echo 'HookStatusMessage = "Cannot create the scratch directory: Read-only file system"'
exit 30
"""

# Each job sleeps for `seconds` and requeues. It can start during two thirds of each 3 * `seconds` cycle.
_PROJECT_SUBMIT_DESCRIPTION = """\
executable = /bin/sleep
transfer_executable = false
initialdir = /
arguments = $(seconds)
request_cpus = $(cores)
request_memory = $(gigabytes) GB
request_disk = $(gigabytes) GB
is_busy = (time() - QDate) % ($(seconds) * 3) < $(seconds) * 2
requirements = TARGET.GLIDEIN_ResourceName == "$(site)" && $(is_busy)
on_exit_remove = false
My.ProjectName = "$(project)"
My.SandboxWork = true
queue project, site, cores, gigabytes, seconds from (
    Astronomy, SANDBOX-POOL, 4, 8, 70
    Genomics, SANDBOX-POOL, 2, 14, 45
    Climate, SANDBOX-POOL, 1, 4, 110
    Astronomy, CE-GLIDEINS, 2, 8, 55
    Materials, CE-GLIDEINS, 1, 4, 90
)
"""


def create_sandbox_grid() -> PrivateGrid:
    grid = PrivateGrid(get_state_directory(is_sandbox=True), define_sandbox_daemons())
    grid.service.pre_stop_hook = lambda: _remove_pool_jobs(grid)
    return grid


def create_sandbox_ce(grid: PrivateGrid) -> PrivateCE:
    return PrivateCE(grid, batch_schedd="ce")


def write_sandbox_tokens(ce: PrivateCE) -> None:
    """Create or renew the tokens of sandbox-ce and sandbox-rejected."""
    for subject in (TOKEN_SUBJECT, _UNMAPPED_SUBJECT):
        ce.write_token(subject, sub=subject)


def reconfigure_sandbox(repaired: bool) -> None:
    grid = create_sandbox_grid()
    grid.reconfigure(define_sandbox_daemons(repaired))
    ce = create_sandbox_ce(grid)
    ce.write_map_file([TOKEN_SUBJECT, _UNMAPPED_SUBJECT] if repaired else [TOKEN_SUBJECT])
    ce.run_condor_tool("condor_reconfig")


def define_sandbox_daemons(repaired: bool = False) -> list[CondorDaemon]:
    # The batch system's schedd runs every job on the site's worker nodes.
    route_settings = {
        "JOB_TRANSFORM_NAMES": "Route",
        "JOB_TRANSFORM_Route": 'SET Requirements TARGET.GLIDEIN_ResourceName == "CE-GLIDEINS"',
    }
    # Only this EP's starters use the hook keyword, and each new starter rereads the configuration.
    hook_config_lines = [
        'HELD_ENVIRONMENT = "_CONDOR_STARTER_JOB_HOOK_KEYWORD=SCRATCH"',
        f"SCRATCH_HOOK_PREPARE_JOB = {'' if repaired else '$(GRID_DIR)/prepare-scratch'}",
    ]
    local_users_only = {"START": 'TARGET.ProjectName =?= "LocalUsers"'}
    return [
        define_schedd("ce", **route_settings),
        *([define_schedd("unreachable", **route_settings)] if repaired else []),
        define_startd("ce-node", "CE-GLIDEINS", NUM_CPUS="12", MEMORY="49152"),
        define_startd("glidein-1", "SANDBOX-POOL"),
        define_startd("glidein-2", "SANDBOX-POOL", MEMORY="16384"),
        replace(define_startd("held", "SANDBOX-HELD"), global_config_lines=hook_config_lines),
        define_startd("refusing", "SANDBOX-REFUSING", **({} if repaired else local_users_only)),
    ]


def populate_sandbox() -> None:
    """Submit the project jobs. Create the sites on the first start only, which preserves later edits."""
    # Imported here, so that `gridex up` does not load NumPy.
    from exerciser.simulation.generator import simulate_sites

    grid = create_sandbox_grid()
    ce = create_sandbox_ce(grid)
    write_sandbox_tokens(ce)
    write_file_atomically(grid.directory / "prepare-scratch", _FAILING_HOOK_SCRIPT, mode=0o755)
    if not grid.run_condor_tool("condor_q", "-allusers", "-constraint", "SandboxWork", "-af", "ClusterId"):
        write_file_atomically(grid.directory / "projects.submit", _PROJECT_SUBMIT_DESCRIPTION, mode=0o644)
        grid.run_condor_tool("condor_submit", grid.directory / "projects.submit")
    with transaction.atomic():
        pool, is_created = Pool.objects.get_or_create(
            name=POOL_NAME, defaults={"collector": grid.collector_address, "interval": 5}
        )
        if is_created and not Site.objects.exists():
            _create_sandbox_sites(grid, ce)
            create_sandbox_checks()
            simulate_sites()
        elif pool.collector != grid.collector_address:
            # The grid's port changed because another process bound it while the grid was stopped.
            Site.objects.update(
                resource=Replace("resource", Value(pool.collector), Value(grid.collector_address))
            )
            Pool.objects.filter(pk=pool.pk).update(collector=grid.collector_address)
        _update_ce_sites(grid, ce)


def _update_ce_sites(grid: PrivateGrid, ce: PrivateCE) -> None:
    """Follow a change of the CE's port, and upgrade a sandbox whose sandbox-ce is a plain schedd."""
    ce_sites = Site.objects.filter(credential_file__startswith=str(ce.directory))
    ce_sites.filter(resource__regex=r"^127\.0\.0\.1:\d+$").update(resource=ce.address)
    plain_site = Site.objects.filter(name="sandbox-ce", resource=grid.format_grid_resource("ce"))
    if not ce_sites.exists() and plain_site.update(
        resource=ce.address, credential_file=ce.get_token_path(TOKEN_SUBJECT), description=_CE_DESCRIPTION
    ):
        _create_rejected_site(ce)


def _remove_pool_jobs(grid: PrivateGrid) -> None:
    """Remove vanilla and CE jobs, which would not survive the EPs' restart and count as site errors."""
    with suppress(GridexError):
        grid.run_condor_tool("condor_rm", "-constraint", "JobUniverse == 5 || ScitokensFile isnt undefined")
        # The next start unmaps sandbox-rejected again, so its CE would never confirm the removal.
        grid.run_condor_tool("condor_rm", "-forcex", "-constraint", "ScitokensFile isnt undefined")


def _create_site(name: str, resource: str, simul: int, description: str, **fields: Any) -> Site:
    return Site.objects.create(
        name=f"sandbox-{name}", resource=resource, simul=simul, description=description,
        institution=get_or_create_institution("Sandbox"),
        duration=5, retry_interval=15, run_limit=300, **fields,
    )  # fmt: skip


def _create_rejected_site(ce: PrivateCE) -> None:
    if not Site.objects.filter(name__iexact="sandbox-rejected").exists():
        description = "Broken on purpose: its CE does not map the subject of its token."
        token_path = str(ce.get_token_path(_UNMAPPED_SUBJECT))
        # With fewer than 3 errors, a repaired site would pass through a long Degraded state.
        _create_site("rejected", ce.address, 3, description, credential_file=token_path)


def _create_sandbox_sites(grid: PrivateGrid, ce: PrivateCE) -> None:
    token_path = str(ce.get_token_path(TOKEN_SUBJECT))
    ce_site = _create_site("ce", ce.address, 3, _CE_DESCRIPTION, credential_file=token_path)
    ce_site.aliases.create(name="CE-GLIDEINS")
    _create_rejected_site(ce)
    _create_site(
        "pool", "pool SANDBOX-POOL", 3, "Healthy glideins that also run a little work for several projects."
    )
    _create_site("held", "pool SANDBOX-HELD", 2, "Broken on purpose: its worker node puts every job on hold.")
    _create_site(
        "refusing", "pool SANDBOX-REFUSING", 2, "Broken on purpose: its slots accept only local users' jobs."
    )
    known_bad_category = Category.objects.create(name="Known Bad", order=10)
    _create_site(
        "unreachable",
        grid.format_grid_resource("unreachable"),
        2,
        "Broken on purpose: its CE is down.",
        category=known_bad_category,
    )

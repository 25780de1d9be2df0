"""The sandbox's worker-node checks: one for each result, none of which fails a job."""

from django.conf import settings

from exerciser.models.checks import Check, CheckRule
from exerciser.models.sites import Site
from gridex_site.home import write_file_atomically

_HUNG_SCRIPT = "#!/bin/sh\n# Simulates a read from a hung mount.\nexec sleep 600\n"


def create_sandbox_checks() -> None:
    state_directory, probe_directory = settings.GRIDEX_STATE_DIR, settings.GRIDEX_PROBE_DIR
    pool_site = Site.objects.get(name="sandbox-pool")
    _create_check("scratch", "builtin:scratch", "1 1")
    _create_check("clock", "builtin:clock", mode=CheckRule.Mode.OPTIONAL)
    _create_check("large-scratch", "builtin:scratch", f"{2**40} 1", pool_site)
    # An absolute path, so that a CVMFS client on this machine contacts no server.
    _create_check("cvmfs", "builtin:cvmfs", "/nonexistent/cvmfs/software", pool_site, CheckRule.Mode.OPTIONAL)
    # The sandbox writes nothing to a GRIDEX_PROBE_DIR that the user has set.
    if probe_directory.is_relative_to(state_directory):
        probe_directory.mkdir(exist_ok=True)
        write_file_atomically(probe_directory / "hung-mount", _HUNG_SCRIPT, mode=0o755)
        _create_check("hung-mount", "hung-mount", site=pool_site, timeout=2)


def _create_check(
    name: str,
    script: str,
    arguments: str = "",
    site: Site | None = None,
    mode: str = CheckRule.Mode.REQUIRED,
    timeout: int = 30,
) -> None:
    check = Check.objects.create(name=name, script=script, arguments=arguments, timeout=timeout)
    check.rules.create(site=site, mode=mode)

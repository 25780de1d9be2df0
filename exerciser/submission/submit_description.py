"""Build the submit description of a site's test jobs, for each resource kind."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ValidationError

from exerciser.core.errors import GridexError
from exerciser.core.periods import HOUR, MINUTE
from exerciser.formats.endpoints import format_grid_resource
from exerciser.formats.resources import ResourceKind, SiteResource, parse_resource
from exerciser.models.sites import Site, validate_path, validate_word
from exerciser.sites.checks import EnabledCheck, append_probe
from exerciser.sites.installation import TEST_PROJECT, format_submit_tag
from exerciser.sites.slot_selector import SlotSelector
from exerciser.submission.credentials import Credential, get_credential_path
from exerciser.submission.planner import MAX_HOLDS
from exerciser.submission.probes import protocol
from exerciser.submission.probes.checks import list_check_files

# Seconds added to each of the planner's time limits in the job's periodic_remove expression.
SELF_REMOVAL_GRACE = 10 * MINUTE
# The CE and the access point both remove a job whose lease is not renewed for this long.
JOB_LEASE_SECONDS = 2 * HOUR
_SUBMIT_CONFIG_FIELDS = (
    "resource", "cpus", "memory_mb", "disk_mb", "gpus", "queue", "account",
    "probe", "duration", "retry_interval", "run_limit", "wait_limit",
)  # fmt: skip

SubmitDescription = dict[str, str]


@dataclass(frozen=True)
class SubmitContext:
    """The submitter's identity and file paths, shared by all submissions in one tick."""

    installation_id: str
    access_point_name: str
    jobs_directory: Path
    log_path: Path
    slot_selector: SlotSelector


def compute_submit_config_hash(
    site: Site, slot_selector: SlotSelector, checks: Sequence[EnabledCheck] = ()
) -> str:
    """Hash the settings that affect the submit description. Jobs carry the hash as GridexRecipe."""
    if (resource := site.parsed_resource) and resource.kind == ResourceKind.POOL:
        routing_value = slot_selector.build_requirement(resource.target)
    else:
        routing_value = get_credential_path(site)
    hashed_values = [
        routing_value,
        *(getattr(site, name) for name in _SUBMIT_CONFIG_FIELDS),
        *map(tuple, checks),
    ]
    if settings.GRIDEX_PROJECT_NAME != TEST_PROJECT:
        hashed_values.append(settings.GRIDEX_PROJECT_NAME)
    return hashlib.blake2s(repr(hashed_values).encode(), digest_size=8).hexdigest()


def build_submit_description(
    site: Site,
    credential: Credential,
    context: SubmitContext,
    duration: int,
    checks: Sequence[EnabledCheck] = (),
) -> SubmitDescription:
    """Return submit commands in which the macro `$(test)` stands for each job's test id."""
    _validate_submit_values(site, credential)
    resource = parse_resource(site.resource)
    description = (
        _build_file_commands(site, context, duration, checks)
        | _build_tag_commands(site, context, checks)
        | _build_request_commands(site)
    )
    description |= _build_destination_commands(site, resource, context) | {
        "periodic_remove": _build_periodic_remove(site)
    }
    if credential.path:
        description["scitokens_file" if credential.is_token else "x509userproxy"] = credential.path
    return {command: value for command, value in description.items() if value}


def _validate_submit_values(site: Site, credential: Credential) -> None:
    """Repeat the form validation, because a Site row can be written without a form."""
    checks = [
        ("queue", site.queue, validate_word),
        ("account", site.account, validate_word),
        ("credential file", credential.path, validate_path),
    ]
    for label, value, validate in checks:
        try:
            if value:
                validate(value)
        except ValidationError as error:
            raise GridexError(f"the {label} {value!r} is refused: {error.messages[0]}") from None


def _build_file_commands(
    site: Site, context: SubmitContext, duration: int, checks: Sequence[EnabledCheck]
) -> SubmitDescription:
    return {
        "initialdir": f"{context.jobs_directory}/$(test)",
        "executable": f"{context.jobs_directory}/$(test)/{protocol.SCRIPT_FILE}",
        "arguments": str(duration),
        "log": str(context.log_path),
        "output": protocol.STDOUT_FILE,
        "error": protocol.STDERR_FILE,
        "should_transfer_files": "YES",
        "when_to_transfer_output": "ON_EXIT",
        "transfer_input_files": ", ".join(
            [protocol.CHALLENGE_FILE, *list_check_files(append_probe(site, checks))]
        ),
        "transfer_output_files": protocol.RESPONSE_FILE,
        "notification": "never",
    }


def _build_tag_commands(
    site: Site, context: SubmitContext, checks: Sequence[EnabledCheck]
) -> SubmitDescription:
    return {
        "My.GridexInstallation": f'"{context.installation_id}"',
        "My.GridexAccessPoint": f'"{context.access_point_name}"',
        "My.GridexSiteId": str(site.pk),
        "My.GridexTestId": '"$(test)"',
        "My.GridexResource": f'"{parse_resource(site.resource).text}"',
        "My.GridexRecipe": f'"{compute_submit_config_hash(site, context.slot_selector, checks)}"',
        "My.ProjectName": f'"{settings.GRIDEX_PROJECT_NAME}"',
        "batch_name": TEST_PROJECT,
        "submit_event_notes": format_submit_tag(context.installation_id, site.pk, "$(test)"),
    }


def _build_request_commands(site: Site) -> SubmitDescription:
    return {
        "request_cpus": str(site.cpus),
        "request_memory": f"{site.memory_mb}MB",
        "request_disk": f"{site.disk_mb}MB",
        "request_gpus": str(site.gpus or ""),
        "priority": "-20",
    }


def _build_periodic_remove(site: Site) -> str:
    """Return an expression that removes the job if gridex stops reconciling the queue."""
    limits = {1: site.wait_limit, 2: site.run_limit, 5: site.retry_interval}  # idle, running, held
    clauses = [
        f"(JobStatus == {status} && time() - EnteredCurrentStatus > {limit + SELF_REMOVAL_GRACE})"
        for status, limit in limits.items()
    ]
    lifetime = MAX_HOLDS * sum(limits.values()) + SELF_REMOVAL_GRACE
    return " || ".join([*clauses, f"time() - QDate > {lifetime}"])


def _build_destination_commands(
    site: Site, resource: SiteResource, context: SubmitContext
) -> SubmitDescription:
    if resource.kind == ResourceKind.POOL:
        return _build_pool_commands(site, resource, context)
    if resource.unsupported_reason:
        raise GridexError(resource.unsupported_reason)
    grid_commands = {
        "universe": "grid",
        "grid_resource": format_grid_resource(resource),
        "batch_queue": site.queue,
    }
    if resource.kind == ResourceKind.ARC:
        return grid_commands | _build_arc_commands(site)
    grid_commands |= {
        "batch_project": site.account,
        "batch_runtime": str(_compute_wall_minutes(site) * MINUTE),
    }
    return grid_commands | (
        _build_batch_commands(site, resource)
        if resource.kind == ResourceKind.BATCH
        else _build_condor_commands(site)
    )


def _compute_wall_minutes(site: Site) -> int:
    """Return `run_limit` plus a margin, so that gridex detects an overrun before the site kills the job."""
    return math.ceil(site.run_limit / MINUTE) + 1


def _compute_core_memory_mb(site: Site) -> int:
    return math.ceil(site.memory_mb / site.cpus)


def _build_pool_commands(site: Site, resource: SiteResource, context: SubmitContext) -> SubmitDescription:
    return {
        "universe": "vanilla",
        # Referencing Arch stops HTCondor from requiring the access point's architecture.
        "requirements": f"{context.slot_selector.build_requirement(resource.target)}"
        " && TARGET.Arch isnt undefined",
        "My.DESIRED_Sites": context.slot_selector.build_desired_sites(resource.target),
        "accounting_group": site.account,
    }


def _build_condor_commands(site: Site) -> SubmitDescription:
    return {
        "My.remote_jobuniverse": "5",
        "My.remote_requirements": "True",
        "job_lease_duration": str(JOB_LEASE_SECONDS),
        # HTCondor-CE job routes read these attributes.
        "My.xcount": str(site.cpus),
        "My.maxMemory": str(site.memory_mb),
        "My.maxWallTime": str(_compute_wall_minutes(site)),
    }


def _build_batch_commands(site: Site, resource: SiteResource) -> SubmitDescription:
    extra_arguments = {
        "slurm": "--nice",
        # The batch GAHP passes request_memory to neither LSF nor SGE, and adds no directive prefix for SGE.
        "lsf": f"-R rusage[mem={site.memory_mb}MB]",
        "sge": f"#$ -l mem_free={_compute_core_memory_mb(site)}M",
    }
    return {
        # Without this, which newer bindings omit, the 23.9 gridmanager holds every finished Slurm job.
        "My.ExitBySignal": "False",
        "My.SMPGranularity": str(site.cpus),
        "My.NodeNumber": str(site.cpus),
        "My.GPUNumber": str(site.gpus or ""),
        "batch_extra_submit_args": extra_arguments.get(resource.text.split()[1], ""),
    }


def _build_arc_commands(site: Site) -> SubmitDescription:
    # HTCondor adds SlotRequirement from request_cpus.
    elements = {
        "IndividualPhysicalMemory": _compute_core_memory_mb(site) * 2**20,
        "DiskSpaceRequirement": site.disk_mb * 2**20,
        "WallTime": _compute_wall_minutes(site) * MINUTE,
    }
    return {"arc_resources": "".join(f"<{name}>{value}</{name}>" for name, value in elements.items())}

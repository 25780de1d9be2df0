"""Load the sites assigned to an access point, and build the desired queue state of each."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from django.db import IntegrityError
from django.db.models import Exists, OuterRef

from exerciser.condor.job_ads import ON_DEMAND_PREFIX
from exerciser.core.db import fetch_rows
from exerciser.formats.endpoints import Endpoint, get_endpoint
from exerciser.models.access_points import ACCESS_POINT_TIMEOUT, AccessPoint, ProbeRequest, SiteQueue
from exerciser.models.connections import ConnectionCheck
from exerciser.models.jobs import Job, JobOutcome
from exerciser.models.load_tests import LoadTest
from exerciser.models.sites import Site
from exerciser.sites.checks import CheckResolver, EnabledCheck
from exerciser.sites.downtimes import load_site_ids_in_downtime
from exerciser.sites.locks import begin_test_job_transaction
from exerciser.sites.slot_selector import SlotSelector
from exerciser.submission.credentials import Credential, get_credential_path, read_credential
from exerciser.submission.planner import DesiredState
from exerciser.submission.submit_description import compute_submit_config_hash
from exerciser.submission.token_requirements import TokenMismatch, compare_token_claims

_CHECK_FIELDS = (
    "checked_at", "resource", "credential_digest", "probe_test_id", "failed_stage", "is_local",
    "is_confirmed", "last_nonlocal_at",
)  # fmt: skip
# An ended job counts toward `simul` for `site.rest` seconds. An unsuccessful job also counts for
# `site.retry_interval` seconds from its submission, which limits a failing site to `simul` jobs per interval.
_COOLDOWN_SQL = """
    SELECT site.id, count(*), bool_or(job.in_backoff)
    FROM exerciser_sitequeue queue_state
    JOIN exerciser_site site ON site.id = queue_state.site_id,
    LATERAL (
        SELECT outcome <> %(done)s AND id > queue_state.backoff_reset_job_id
                   AND submitted >= %(now)s - site.retry_interval AS in_backoff,
               outcome <> %(removed)s AND site.rest > 0 AND ended >= %(now)s - site.rest AS in_rest
        FROM exerciser_job
        WHERE site_id = site.id AND ended >= %(now)s - greatest(site.rest, site.retry_interval)
            AND NOT starts_with(test_id, %(on_demand_prefix)s)
        OFFSET 0  -- prevents subquery flattening, so that each site gets an index scan
    ) job
    WHERE queue_state.access_point_id = %(access_point)s AND (job.in_backoff OR job.in_rest)
    GROUP BY site.id
"""


@dataclass(frozen=True)
class SiteAssignment:
    """A site that an access point tests, or at which it still has queued jobs."""

    site: Site
    queue_state: SiteQueue
    simul: int
    probe_test_id: str
    credential: Credential
    is_in_downtime: bool
    stored_check: ConnectionCheck | None = None
    node_checks: Sequence[EnabledCheck] = ()
    load_test: LoadTest | None = None

    @property
    def endpoint(self) -> Endpoint | None:
        return get_endpoint(self.site.parsed_resource)

    @property
    def connection_check(self) -> ConnectionCheck | None:
        """The latest check, unless the resource or the credential has changed since."""
        check = self.stored_check
        expected = (self.site.resource, self.credential.digest)
        return check if check and (check.resource, check.credential_digest) == expected else None

    @property
    def token_mismatch(self) -> TokenMismatch:
        return compare_token_claims(self.credential.claims, self.endpoint)

    @property
    def has_local_error(self) -> bool:
        """Whether failures are caused by the access point's configuration, and so are not site errors."""
        check = self.connection_check
        return bool(self.credential.error or (check and check.has_local_failure))

    @property
    def is_suspended(self) -> bool:
        if self.is_in_downtime or self.credential.error:
            return True
        # A token with unexpected claims is used only after a check has shown that they are not the problem.
        return bool(self.token_mismatch) and (self.connection_check is None or self.has_local_error)

    @property
    def has_desired_jobs(self) -> bool:
        return bool(self.simul or self.probe_test_id or self.load_test)

    def build_desired_state(
        self, slot_selector: SlotSelector, cooldown_count: int, submitted_probe_ids: Collection[str]
    ) -> DesiredState:
        site = self.site
        return DesiredState(
            simul=self.simul,
            resource=site.resource,
            submit_config_hash=compute_submit_config_hash(site, slot_selector, self.node_checks),
            retry_interval=site.retry_interval,
            run_limit=site.run_limit,
            wait_limit=site.wait_limit,
            cooldown_count=cooldown_count,
            is_suspended=self.is_suspended,
            probe_test_id=self.probe_test_id,
            is_probe_pending=bool(self.probe_test_id) and self.probe_test_id not in submitted_probe_ids,
        )


def load_assignments(access_point: AccessPoint, now: int) -> dict[int, SiteAssignment]:
    probe_test_ids = _load_probe_requests(now)
    queue_states = _load_queue_states(access_point)
    load_tests = {run.site_id: run for run in LoadTest.objects.filter(finished_at=None)}
    requested_sites = Site.objects.filter_enabled() | Site.objects.filter(
        pk__in=[*probe_test_ids, *load_tests]
    )
    is_assigned = access_point.site_filter
    candidates = requested_sites.filter(is_assigned) | Site.objects.filter(pk__in=queue_states)
    sites = candidates.annotate(is_assigned=is_assigned).order_by().in_bulk()
    simul_by_site = {pk: site.simul for pk, site in sites.items() if site.is_assigned and site.is_tested}
    probe_test_ids = {
        pk: test_id for pk, test_id in probe_test_ids.items() if pk in sites and sites[pk].is_assigned
    }
    load_test_site_ids = {pk for pk in load_tests if pk in sites and sites[pk].is_assigned}
    if (
        unclaimed_ids := (simul_by_site.keys() | probe_test_ids.keys() | load_test_site_ids)
        - queue_states.keys()
    ):
        # A concurrent site deletion fails the whole insert. The next tick retries the remaining sites.
        with suppress(IntegrityError), begin_test_job_transaction():
            _claim_sites(access_point, unclaimed_ids, now)
        queue_states = _load_queue_states(access_point)
    downtime_site_ids = load_site_ids_in_downtime(now)
    checks = ConnectionCheck.objects.only(*_CHECK_FIELDS).in_bulk() if sites else {}
    check_resolver = CheckResolver()
    read_cached_credential = cache(lambda path: read_credential(path, now))
    return {
        pk: SiteAssignment(
            site,
            queue_states[pk],
            simul_by_site.get(pk, 0),
            probe_test_ids.get(pk, ""),
            read_cached_credential(get_credential_path(site)),
            pk in downtime_site_ids,
            checks.get(pk),
            check_resolver.resolve_checks(site),
            load_tests.get(pk),
        )
        for pk, site in sites.items()
        if pk in queue_states
    }


def count_cooldown_jobs(access_point: AccessPoint, now: int) -> tuple[dict[int, int], set[int]]:
    """Return `({site id: number of ended jobs that count toward simul}, ids of sites in backoff)`."""
    outcomes = {"done": JobOutcome.DONE.value, "removed": JobOutcome.REMOVED.value}
    rows = fetch_rows(
        _COOLDOWN_SQL,
        {"access_point": access_point.pk, "now": now, "on_demand_prefix": ON_DEMAND_PREFIX, **outcomes},
    )
    return {pk: count for pk, count, _ in rows}, {pk for pk, _, is_backing_off in rows if is_backing_off}


def _load_probe_requests(now: int) -> dict[int, str]:
    ended_jobs = Job.objects.filter(test_id=OuterRef("test_id"), ended__isnull=False)
    return dict(
        ProbeRequest.objects.filter(~Exists(ended_jobs), expires_at__gt=now).values_list("site", "test_id")
    )


def _load_queue_states(access_point: AccessPoint) -> dict[int, SiteQueue]:
    return SiteQueue.objects.filter(access_point=access_point).in_bulk()


def _claim_sites(access_point: AccessPoint, site_ids: Collection[int], now: int) -> None:
    """Create SiteQueue rows for `site_ids`.

    A reassigned site keeps its old row until the old access point has no jobs for it, or has not polled for
    ACCESS_POINT_TIMEOUT seconds.
    """
    SiteQueue.objects.filter(
        site__in=site_ids, access_point__last_polled_at__lt=now - ACCESS_POINT_TIMEOUT
    ).delete()
    queue_states = [SiteQueue(site_id=pk, access_point=access_point) for pk in site_ids]
    SiteQueue.objects.bulk_create(queue_states, ignore_conflicts=True)

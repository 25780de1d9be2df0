"""Run one reconciliation tick for an access point. HTCondor is imported only if there is work to do."""

from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.heartbeats import get_loop_heartbeat_name, record_heartbeat
from exerciser.models.access_points import AccessPoint
from exerciser.models.jobs import Job
from exerciser.sites.identities import record_identities
from exerciser.submission.assignments import load_assignments
from exerciser.submission.workspace import AccessPointWorkspace


def reconcile_access_point(access_point: AccessPoint) -> None:
    workspace = AccessPointWorkspace(access_point.name)
    try:
        with workspace.try_lock() as is_locked:
            if is_locked:
                _run_reconciler(access_point, workspace)
    except (GridexError, OSError) as error:
        record_heartbeat(get_loop_heartbeat_name(access_point.name), error=str(error))


def _run_reconciler(access_point: AccessPoint, workspace: AccessPointWorkspace) -> None:
    assignments = load_assignments(access_point, periods.get_current_timestamp())
    if (
        assignments
        or workspace.list_test_ids()
        or Job.objects.filter(access_point=access_point, ended=None).exists()
    ):
        from exerciser.submission.reconciler import QueueReconciler

        record_identities()
        QueueReconciler(access_point, workspace, assignments).reconcile_queue()
        record_heartbeat(get_loop_heartbeat_name(access_point.name))

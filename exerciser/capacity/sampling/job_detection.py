"""Detect the slots that run test jobs, which do not count as Contributed."""

from django.db.models import Q

from exerciser.capacity.slot_table import SlotTable
from exerciser.core.arrays import BoolArray
from exerciser.core.periods import MINUTE
from exerciser.models.jobs import Job
from exerciser.models.load_tests import LoadTestJob
from exerciser.sites.installation import TEST_PROJECT

# The maximum time for which a collector lists a job after it has ended.
_STALE_AD_SECONDS = 15 * MINUTE
# The maximum delay between the timestamp in GlobalJobId and that of the submit event.
_SUBMIT_LAG_SECONDS = 5


def find_test_job_slots(slots: SlotTable, time: int) -> BoolArray:
    """Return a mask by ProjectName, or else by GlobalJobId.

    An EP may not advertise ProjectName, and other jobs may share a custom GRIDEX_PROJECT_NAME.
    """
    is_test_job = slots.project.build_mask(TEST_PROJECT.__eq__)
    if any(slots.candidate_job_id.values):
        is_listed = (Q(ended=None) | Q(ended__gt=time - _STALE_AD_SECONDS)) & Q(submitted__range=(1, time))
        fields = ("cluster", "proc", "submitted")
        jobs = Job.objects.filter(is_listed).values_list(*fields)
        load_test_jobs = LoadTestJob.objects.filter(is_listed).values_list(*fields)
        id_suffixes = {
            f"{cluster}.{proc}#{submitted - lag}"
            for cluster, proc, submitted in jobs.union(load_test_jobs, all=True)
            for lag in range(_SUBMIT_LAG_SECONDS + 1)
        }
        is_test_job |= slots.candidate_job_id.build_mask(
            lambda job_id: job_id.partition("#")[2] in id_suffixes
        )
    return is_test_job

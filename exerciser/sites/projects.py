from collections.abc import Sequence

from exerciser.core.text import strip_control_characters
from exerciser.formats.classad.slots import UNKNOWN_PROJECT
from exerciser.models.capacity import Project
from exerciser.models.sites import MAX_NAME_LENGTH


def get_or_create_project_ids(names: Sequence[str]) -> list[int]:
    """Return the project id for each of `names`, creating missing projects."""
    names = [strip_control_characters(name)[:MAX_NAME_LENGTH] or UNKNOWN_PROJECT for name in names]
    ids_by_name = dict(Project.objects.filter(name__in=set(names)).values_list("name", "pk"))
    # A consistent insert order prevents deadlocks between concurrent writers.
    # An insert is skipped, and so repeated, if a concurrent writer took its slug.
    while missing_names := sorted(set(names) - set(ids_by_name)):
        Project.objects.bulk_create([Project(name=name) for name in missing_names], ignore_conflicts=True)
        ids_by_name.update(Project.objects.filter(name__in=missing_names).values_list("name", "pk"))
    return [ids_by_name[name] for name in names]

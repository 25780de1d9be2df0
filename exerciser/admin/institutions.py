from collections.abc import Iterable, Sequence

from django.contrib import admin

from exerciser.admin.base import GridexAdmin, format_names
from exerciser.models.sites import Institution, Site


@admin.register(Institution)
class InstitutionAdmin(GridexAdmin[Institution]):
    list_display = ["name", "cluster_cpus", "registry_id"]
    search_fields = ["name", "registry_id"]
    empty_value_display = ""

    def describe_deletion_effects(self, objects: Sequence[Institution]) -> Iterable[str]:
        if sites := Site.objects.filter(institution__in=objects):
            yield f"These sites will have no institution: {format_names(sites)}."

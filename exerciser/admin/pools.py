from django import forms
from django.contrib import admin
from django.http import HttpRequest

from exerciser.admin.base import GridexAdmin
from exerciser.core.periods import format_iso_timestamp
from exerciser.models.pools import Pool


@admin.register(Pool)
class PoolAdmin(GridexAdmin[Pool]):
    list_display = ["name", "collector", "site", "interval", "last_attempt", "last_error"]
    list_select_related = ["site"]
    search_fields = ["name", "collector"]
    autocomplete_fields = ["site"]

    @admin.display(ordering="last_attempt_at")
    def last_attempt(self, pool: Pool) -> str:
        return format_iso_timestamp(pool.last_attempt_at) if pool.last_attempt_at else "never"

    @admin.display(description="Fault", ordering="error")
    def last_error(self, pool: Pool) -> str:
        return pool.error

    def save_model(self, request: HttpRequest, obj: Pool, form: forms.BaseForm, change: bool) -> None:
        obj.next_sample_at = 0
        super().save_model(request, obj, form, change)

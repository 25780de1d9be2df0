from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest

from exerciser.admin.base import GridexAdmin
from exerciser.core.periods import format_iso_timestamp
from exerciser.health.alerts.delivery import send_test_alert
from exerciser.models.alerts import Alert, AlertTarget


@admin.register(AlertTarget)
class AlertTargetAdmin(GridexAdmin[AlertTarget]):
    """The change list omits `address`, which can contain a password."""

    list_display = ["name", "alert_scope", "digest"]
    list_select_related = ["site", "category"]
    actions = ["send_test_alert"]

    @admin.display(description="Hears about")
    def alert_scope(self, target: AlertTarget) -> str:
        return str(target.site or target.category or "Everything")

    @admin.action(description="Send a test alert", permissions=["change"])
    def send_test_alert(self, request: HttpRequest, targets: QuerySet[AlertTarget]) -> None:
        for target in targets:
            if error := send_test_alert(target):
                self.message_user(request, f"The test did not reach {target}: {error}", messages.ERROR)
            else:
                self.message_user(request, f"The test reached {target}.", messages.SUCCESS)

    def save_model(self, request: HttpRequest, obj: AlertTarget, form: object, change: bool) -> None:
        """Save the target, and retry its unsent alerts immediately, since `address` may have changed."""
        super().save_model(request, obj, form, change)
        Alert.objects.filter(target=obj, sent=None).update(next_attempt_at=0)


@admin.register(Alert)
class AlertAdmin(GridexAdmin[Alert]):
    list_display = ["title", "target", "raised", "delivery"]
    list_select_related = ["target"]
    list_filter = ["target", ("sent", admin.EmptyFieldListFilter)]
    fields = ["title", "body", "target", "raised", "delivery"]

    @admin.display(ordering="created")
    def raised(self, alert: Alert) -> str:
        return format_iso_timestamp(alert.created)

    def delivery(self, alert: Alert) -> str:
        if alert.sent:
            return f"Sent {format_iso_timestamp(alert.sent)}"
        return f"Attempt {alert.attempt_count} failed: {alert.error}" if alert.attempt_count else "Waiting"

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Alert | None = None) -> bool:
        return False

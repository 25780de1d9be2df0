from typing import Any

from django.contrib import admin
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from exerciser.admin.base import GridexAdmin
from exerciser.models.api_tokens import ApiToken
from exerciser.registry.api_tokens import issue_token


@admin.register(ApiToken)
class ApiTokenAdmin(GridexAdmin[ApiToken]):
    """A token acts as its user, so only a superuser may manage the tokens of other users."""

    list_display = ["name", "user", "created_at", "last_used_at"]
    list_select_related = ["user"]
    search_fields = ["name", "user__username"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[ApiToken]:
        return super().get_queryset(request).filter(user__in=_get_manageable_users(request))

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        users = _get_manageable_users(request).filter(is_active=True)
        return super().formfield_for_foreignkey(
            db_field, request, queryset=users, initial=request.user.pk, **kwargs
        )

    def has_change_permission(self, request: HttpRequest, obj: ApiToken | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: ApiToken, form: Any, change: bool) -> None:
        vars(obj)["secret"] = issue_token(obj)

    def response_add(
        self, request: HttpRequest, obj: ApiToken, post_url_continue: Any = None
    ) -> HttpResponse:
        """Show the secret in this response. A message after a redirect would store it in a cookie."""
        context = {**self.admin_site.each_context(request), "title": f"API token {obj.name}", "token": obj}
        return TemplateResponse(request, "admin/exerciser/apitoken/created.html", context)


def _get_manageable_users(request: HttpRequest) -> QuerySet[User]:
    users = User.objects.order_by("username")
    return users if request.user.is_superuser else users.filter(username=request.user.get_username())

from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import User

from exerciser.core.errors import GridexError
from exerciser.core.periods import format_iso_timestamp
from exerciser.core.text import strip_control_characters
from exerciser.management.base import ActionCommand, add_format_argument
from exerciser.models.api_tokens import ApiToken
from exerciser.registry.api_tokens import issue_token


class Command(ActionCommand):
    help = "Manage the tokens with which scripts use the API."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add_parser = actions.add_parser("add", help="create a token and print it, only this once")
        add_parser.add_argument("name", metavar="NAME")
        add_parser.add_argument("--user", help="whose permissions it has (default: the admin)")
        add_format_argument(actions.add_parser("list", help="show each token's name, user and last use"))
        actions.add_parser("revoke", help="delete a token").add_argument("name", metavar="NAME")

    def _handle_add(self, name: str, user: str | None, **_: Any) -> None:
        token = ApiToken(name=" ".join(name.split()), user=_get_admin() if user is None else _get_user(user))
        if not token.name:
            raise GridexError("NAME must not be empty")
        token.full_clean(exclude=["digest", "last_used_at"])
        self.write_line(issue_token(token))

    def _handle_list(self, format: str, **_: Any) -> None:
        rows = [
            (
                token.name,
                token.user.get_username(),
                format_iso_timestamp(token.created_at.timestamp()),
                token.last_used_at and format_iso_timestamp(token.last_used_at.timestamp()),
            )
            for token in ApiToken.objects.select_related("user")
        ]
        if format != "text":
            self.write_rows(format, "tokens", ("name", "user", "created", "last_used"), rows)
        elif rows:
            cells = [(*row, last_used or "never") for *row, last_used in rows]
            self.write_table(("Token", "User", "Created", "Last used"), cells)
        else:
            self.write_line("There are no tokens. Add one with: gridex tokens add NAME")

    def _handle_revoke(self, name: str, **_: Any) -> None:
        name = " ".join(strip_control_characters(name).split())
        if not ApiToken.objects.filter(name__iexact=name).delete()[0]:
            raise GridexError(f"there is no token {name!r}; `gridex tokens list` shows them")
        self.write_line(f"Revoked the token {name}")


def _get_user(username: str) -> User:
    user = User.objects.filter(username=strip_control_characters(username), is_active=True).first()
    if user is None:
        raise GridexError(f"--user: there is no active user {username!r}")
    return user


def _get_admin() -> User:
    superusers = User.objects.filter(is_superuser=True, is_active=True).order_by("pk")
    if (user := superusers.filter(username="admin").first() or superusers.first()) is None:
        raise GridexError("there is no admin; create one with `gridex prepare`, or give --user")
    return user

"""Decide how much of a failure message a user may read. All output except the command line's uses this."""

import re
from functools import cached_property, lru_cache

from django.contrib.auth.models import AnonymousUser, User

from exerciser.jobs.redaction import compile_identity_pattern, redact_identities, redact_unknown_text
from exerciser.sites.identities import load_identities
from exerciser.sites.permissions import get_editable_sites

_compile_cached_identity_pattern = lru_cache(maxsize=4)(compile_identity_pattern)


class MessageFilter:
    """Create one per request. Without `user`, it filters for visitors, as alerts and metrics require."""

    def __init__(self, user: User | AnonymousUser | None = None) -> None:
        self._user = user

    def can_view_details(self, site_id: int) -> bool:
        return site_id in self._editable_site_ids

    def filter_message(self, site_id: int, message: str, *, is_test_job: bool = False) -> str:
        """Return what the user may read of `message`, a result of `normalize_error_message`."""
        if not message or self.can_view_details(site_id):
            return message
        if is_test_job:
            return redact_identities(message, self._identity_pattern)
        return redact_unknown_text(message)

    def filter_quotation(self, site_id: int, text: str) -> str:
        """Filter the test job message that `text`, the evidence of a diagnosis, quotes as “message”."""
        return re.sub(
            "(?s)(?<=“).*(?=”)", lambda match: self.filter_message(site_id, match[0], is_test_job=True), text
        )

    @cached_property
    def _editable_site_ids(self) -> set[int]:
        if self._user is None or not self._user.is_staff:
            return set()
        return set(get_editable_sites(self._user).order_by().values_list("pk", flat=True))

    @cached_property
    def _identity_pattern(self) -> re.Pattern[str]:
        return _compile_cached_identity_pattern(load_identities())


class UnrestrictedMessageFilter(MessageFilter):
    """The filter of the command line, whose user can read the database."""

    def can_view_details(self, site_id: int) -> bool:
        return True

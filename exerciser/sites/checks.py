"""Resolve which worker-node checks a site's test jobs run."""

from collections.abc import Iterable
from typing import NamedTuple

from exerciser.core.db import fetch_prepared
from exerciser.models.checks import PROBE_CHECK_NAME, CheckRule
from exerciser.models.sites import Site

_RULES_SQL = """
    SELECT site_id, category_id, is_default_category, mode, name, script, arguments, timeout
    FROM exerciser_checkrule JOIN exerciser_check definition ON definition.id = definition_id
"""


class EnabledCheck(NamedTuple):
    name: str
    script: str
    arguments: str = ""
    timeout: int = 0
    is_required: bool = False


class CheckResolver:
    """Loads all rules in one query. The order of precedence is site, category, all sites."""

    def __init__(self) -> None:
        self._rules: dict[tuple[str, int | None], dict[str, EnabledCheck | None]] = {}
        self._resolved: dict[tuple[int | None, int | None], list[EnabledCheck]] = {}
        for site_id, category_id, is_default, mode, name, script, arguments, timeout in fetch_prepared(
            _RULES_SQL
        ):
            scope = "site" if site_id else "category" if category_id or is_default else "all"
            check = EnabledCheck(name, script, arguments, timeout, mode == CheckRule.Mode.REQUIRED)
            self._rules.setdefault((scope, site_id or category_id), {})[name] = (
                None if mode == CheckRule.Mode.DISABLED else check
            )

    def resolve_checks(self, site: Site) -> list[EnabledCheck]:
        """Return the site's checks by name, without its probe."""
        key = (site.category_id, site.pk if ("site", site.pk) in self._rules else None)
        if key not in self._resolved:
            checks: dict[str, EnabledCheck | None] = {}
            for scope in (("all", None), ("category", site.category_id), ("site", site.pk)):
                checks |= self._rules.get(scope, {})
            self._resolved[key] = sorted(filter(None, checks.values()))
        return self._resolved[key]


def append_probe(site: Site, checks: Iterable[EnabledCheck]) -> list[EnabledCheck]:
    """Return `checks` and the site's probe, which is a required check without a timeout."""
    probes = [EnabledCheck(PROBE_CHECK_NAME, site.probe, is_required=True)] if site.probe else []
    return [*checks, *probes]

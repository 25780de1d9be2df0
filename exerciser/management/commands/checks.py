from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

from django.db import transaction

from exerciser.core.errors import GridexError
from exerciser.core.periods import parse_duration
from exerciser.jobs.live.checks import delete_check_results
from exerciser.jobs.visibility import UnrestrictedMessageFilter
from exerciser.management.base import ActionCommand, add_format_argument, add_site_filter_arguments
from exerciser.models.checks import Check, CheckRule
from exerciser.models.sites import DEFAULT_CATEGORY, Category, Site
from exerciser.reports.checks import RESULT_KEYS, list_latest_results
from exerciser.sites.resolver import get_site
from exerciser.sites.selection import select_sites
from exerciser.submission.probes.catalog import BUILTIN_PREFIX, list_builtin_scripts, list_check_scripts


class Command(ActionCommand):
    help = "Manage the checks that test jobs run on worker nodes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)

        add_parser = actions.add_parser("add", help="define a check, or change the given settings of one")
        add_parser.add_argument("name")
        add_parser.add_argument(
            "--script",
            help=f"a file in GRIDEX_PROBE_DIR, or one of {', '.join(list_builtin_scripts())} "
            "(default: the one called NAME)",
        )
        add_parser.add_argument("--arguments", metavar="TEXT", help="for example --arguments='-w 10 -c 20'")
        add_parser.add_argument("--timeout", metavar="SPAN", help="default: 30s")

        for name, help_text in (("enable", "run a check"), ("disable", "stop running a check")):
            rule_parser = actions.add_parser(name, help=f"{help_text} at sites, categories or all sites")
            rule_parser.add_argument("name")
            rule_parser.add_argument("--site", action="append", default=[])
            rule_parser.add_argument("--category", action="append", default=[])
            rule_parser.add_argument("--all", action="store_true", dest="all_sites")
            if name == "enable":
                rule_parser.add_argument(
                    "--required", action="store_true", help="a critical result fails the test job"
                )

        actions.add_parser("remove", help="delete a check with its rules and results").add_argument("name")

        list_parser = actions.add_parser("list", help="show every check and where it runs")
        results_parser = actions.add_parser("results", help="show the latest result of each check")
        add_site_filter_arguments(results_parser)
        for table_parser in (list_parser, results_parser):
            add_format_argument(table_parser)

    def _handle_add(
        self, name: str, script: str | None, arguments: str | None, timeout: str | None, **_: Any
    ) -> None:
        check = Check.objects.filter(name=name).first() or Check(name=name)
        is_new = check.pk is None
        if script or is_new:
            check.script = _find_script(script or name)
        if arguments is not None:
            check.arguments = arguments
        if timeout:
            check.timeout = parse_duration(timeout, "--timeout")
        check.full_clean()
        check.save()
        self.write_line(
            f"Added the check {name}. Run it with: gridex checks enable {name} --all"
            if is_new
            else f"Updated the check {name}"
        )

    def _handle_enable(self, required: bool, **options: Any) -> None:
        self._set_rules(CheckRule.Mode.REQUIRED if required else CheckRule.Mode.OPTIONAL, **options)

    def _handle_disable(self, **options: Any) -> None:
        self._set_rules(CheckRule.Mode.DISABLED, **options)

    @transaction.atomic
    def _set_rules(
        self, mode: str, name: str, site: list[str], category: list[str], all_sites: bool, **_: Any
    ) -> None:
        if bool(site or category) == all_sites:
            raise GridexError("give either --site and --category options, or --all")
        check = _get_check(name)
        scopes = [*({"site": get_site(site_name)} for site_name in site), *map(_get_category_scope, category)]
        if all_sites and mode == CheckRule.Mode.DISABLED:
            check.rules.all().delete()
            self.write_line(f"{check} is disabled for all sites")
            return
        for scope in scopes or [{}]:
            lookup: dict[str, Any] = {"site": None, "category": None, "is_default_category": False} | scope
            self.write_line(str(check.rules.update_or_create(**lookup, defaults={"mode": mode})[0]))

    @transaction.atomic
    def _handle_remove(self, name: str, **_: Any) -> None:
        _get_check(name).delete()
        delete_check_results([name])
        self.write_line(f"Removed the check {name}")

    def _handle_list(self, format: str, **_: Any) -> None:
        keys = ("check", "script", "arguments", "timeout", "rules")
        rows = [
            (check.name, check.script, check.arguments, check.timeout,
             ", ".join(f"{rule.scope_name} ({rule.mode})" for rule in check.rules.all()))
            for check in Check.objects.prefetch_related("rules__site", "rules__category")
        ]  # fmt: skip
        self._write_rows(keys, rows, format)

    def _handle_results(self, site: list[str], category: list[str], format: str, **_: Any) -> None:
        sites = list(select_sites(site, category).filter_queryset(Site.objects.all()))
        results = list_latest_results(sites, UnrestrictedMessageFilter())
        self._write_rows(RESULT_KEYS, [tuple(result.values()) for result in results], format)

    def _write_rows(self, keys: Sequence[str], rows: Sequence[Sequence[Any]], output_format: str) -> None:
        if output_format != "text":
            self.write_rows(output_format, "checks", keys, rows)
        else:
            self.write_table([key.capitalize() for key in keys], rows)


def _find_script(name: str) -> str:
    scripts = list_check_scripts()
    for candidate in (name, BUILTIN_PREFIX + name):
        if candidate in scripts:
            return candidate
    raise GridexError(
        f"--script: {name!r} is neither a file in GRIDEX_PROBE_DIR "
        f"nor one of {', '.join(list_builtin_scripts())}"
    )


def _get_check(name: str) -> Check:
    if (check := Check.objects.filter(name=name).first()) is None:
        raise GridexError(f"there is no check {name!r}; define it with `gridex checks add`")
    return check


def _get_category_scope(name: str) -> dict[str, Any]:
    if name.casefold() == DEFAULT_CATEGORY.casefold():
        return {"is_default_category": True}
    if (category := Category.objects.filter(name__iexact=name).first()) is None:
        raise GridexError(f"there is no category {name!r}")
    return {"category": category}

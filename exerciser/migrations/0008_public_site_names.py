"""Remove logins, options and paths from the sites that were named after a grid resource in an event log.

Also fill in the worker nodes of held test jobs. The name rule is a frozen copy of formats/resource_names.py.
"""

import re
from collections import defaultdict
from itertools import chain, count
from typing import Any

from django.db import migrations
from django.utils.text import slugify

_BATCH_TYPES = "pbs|lsf|sge|slurm|nqs|naregi|blah|infn"
_OTHER_TYPES = "condor|arc|nordugrid|cream|unicore|gt[245]|globus|ec2|gce|azure|boinc"
# Site names from other sources, such as "Physics @ UW" or "ce1@example.org", must not match.
_PRIVATE_RESOURCE_PATTERN = re.compile(
    rf"(?:batch|{_BATCH_TYPES}|{_OTHER_TYPES}) (?:-|.*(?:[@/\\?=~]| -\S))"
    r"|(?!pool )\w+ (?:.*(?:\w@\w|://)|(?:.* )?(?:--|~?/)\w)"
    r"|\S*(?:/jobmanager|:/)",
    re.IGNORECASE,
)
_OPTION_PATTERN = re.compile(r"""(?<!\S)(?:--rgahp-no\S*|-\S*=\S*|-\S*(?: (?:"[^"]*"|'[^']*'|[^-\s]\S*))?)""")
_ADDRESS_PATTERN = re.compile(
    r"(\w+://)?(?:[^/]*@)?((?:\w[\w.-]*|\[[\da-fA-F:]+\])(?::\d{1,5}\b)?(?:/jobmanager[\w-]*|/arex\b)?)"
)


def derive_public_site_name(name: str) -> str:
    """Return only the type and the addresses of a grid resource string. Return other names unchanged."""
    text = " ".join(name.split())
    if not _PRIVATE_RESOURCE_PATTERN.match(text):
        return name
    if not re.match(r"\w+ ", text):
        return _extract_address(text.split()[0])
    grid_type, *arguments = _OPTION_PATTERN.sub("", text).split()
    argument_count = 2 if grid_type.lower() in ("batch", "condor") else 1
    return " ".join(filter(None, [grid_type, *map(_extract_address, arguments[:argument_count])]))


def _extract_address(word: str) -> str:
    """Return the scheme, host, port and service of `word`, or an empty string if it is a local path."""
    word = word.removeprefix("<")
    if "@" in word:
        # A password may contain a slash. The subject in a Globus contact may contain an e-mail address.
        word = re.sub(r"^(\w+://)?[\w.%+-]+:(?!\d*[:/]).*@", r"\1", word)
    match = _ADDRESS_PATTERN.match(word)
    is_relative_path = match and re.fullmatch(r"[\w-]+", match[0]) and word[match.end() :].startswith("/")
    return "" if not match or is_relative_path else (match[1] or "") + match[2]


def build_base_slug(name: str) -> str:
    return slugify(name.translate(str.maketrans("./@:", "----")))[:80].strip("-") or "site"


def choose_unused(stem: str, template: str, used: set[str]) -> str:
    candidates = chain([stem], (template.format(stem, number) for number in count(2)))
    choice = next(candidate for candidate in candidates if candidate.lower() not in used)
    used.add(choice.lower())
    return choice


def rename_sites(apps: Any, schema_editor: Any) -> None:
    Site, Alias, Mapping, Alert = (
        apps.get_model("exerciser", name) for name in ("Site", "Alias", "SiteNameMapping", "Alert")
    )
    aliases = list(Alias.objects.values_list("site", "name"))
    resources_by_site: defaultdict[int, set[str]] = defaultdict(set)
    for site_id, name in chain(aliases, Mapping.objects.exclude(site=None).values_list("site", "name")):
        if derive_public_site_name(name) != name:
            resources_by_site[site_id].add(name[:255].strip())
    used_slugs = set(Site.objects.values_list("slug", flat=True))
    owners: defaultdict[str, set[int]] = defaultdict(set)
    for site_id, name in chain(
        aliases, *(Site.objects.values_list("pk", key) for key in ("name", "resource"))
    ):
        owners[name.lower()].add(site_id)
    used_names = set(owners)

    # A site that was added as `condor USER@HOST COLLECTOR` had the default name USER@HOST.
    schedd_names = {
        site_id: match[1]
        for site_id, resource in Site.objects.values_list("pk", "resource")
        if (match := re.match(r"condor (\S+@\S+) ", resource))
    }

    for site in Site.objects.filter(pk__in={*resources_by_site, *schedd_names}, from_trace=False).order_by(
        "pk"
    ):
        old_name, old_slug, resources = site.name, site.slug, resources_by_site[site.pk]
        schedd_name = schedd_names.get(site.pk)
        if site.name in resources or site.name == schedd_name:
            name = (
                site.name.partition("@")[2]
                if site.name == schedd_name
                else derive_public_site_name(site.name)
            )
            site.name = choose_unused(name[:240], "{} ({})", used_names)
            owners[site.name.lower()].add(site.pk)
        if old_name == schedd_name and not Alias.objects.filter(name__iexact=old_name).exists():
            Alias.objects.create(site=site, name=old_name)
        # A site that the operator renamed still has the slug of its first name.
        private_slugs = map(build_base_slug, filter(None, [*resources, schedd_name]))
        if any(re.fullmatch(rf"{slug}(-\d+)?", site.slug) for slug in private_slugs):
            site.slug = choose_unused(build_base_slug(site.name), "{}-{}", used_slugs)
        site.save(update_fields=["name", "slug"])
        for alias in Alias.objects.filter(site=site, name__in=resources).order_by("pk"):
            # If the public name is taken, only the whole string maps later logs to this site. Aliases are
            # shown only to staff.
            name = derive_public_site_name(alias.name)
            if owners[name.lower()] <= {site.pk} and not Alias.objects.filter(name__iexact=name).exists():
                alias.name = name
                alias.save()
                used_names.add(name.lower())
        update_alerts(Alert, site, old_name, old_slug)


def update_alerts(alert_model: Any, site: Any, old_name: str, old_slug: str) -> None:
    for alert in alert_model.objects.filter(subject=f"site:{site.pk}"):
        alert.title = alert.title.replace(old_name, site.name)
        alert.body = alert.body.replace(f"/{old_slug}/", f"/{site.slug}/")
        alert.save(update_fields=["title", "body"])


FILL_WORKERS_SQL = r"""
    UPDATE exerciser_failurerecord
    SET worker = substring(
        raw_message FROM '(?:Error from (?:starter on )?|at execution point )slot\S*@([\w.-]*\w)'
    )
    WHERE job_id IS NOT NULL
      AND raw_message ~ '(?:Error from (?:starter on )?|at execution point )slot\S*@[\w.-]*\w';
    UPDATE exerciser_job SET worker = latest.worker
    FROM (
        SELECT DISTINCT ON (job_id) job_id, worker FROM exerciser_failurerecord
        WHERE worker <> '' ORDER BY job_id, time DESC
    ) AS latest
    WHERE id = job_id AND exerciser_job.worker = ''
"""


class Migration(migrations.Migration):
    dependencies = [("exerciser", "0007_identities_and_failure_workers")]

    operations = [
        migrations.RunPython(rename_sites, migrations.RunPython.noop),
        migrations.RunSQL(FILL_WORKERS_SQL, migrations.RunSQL.noop),
    ]

"""The History page of a site."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest

from exerciser.core.periods import format_iso_timestamp
from exerciser.models.sites import SUBMISSION_FIELDS, Site
from exerciser.sites.change_descriptions import describe_site_change

CHANGES_PER_PAGE = 100


def build_history_context(request: HttpRequest, site: Site, can_configure: bool) -> dict[str, Any]:
    page = Paginator(site.changes.all(), CHANGES_PER_PAGE).get_page(request.GET.get("p"))
    rows = [
        {
            "time": format_iso_timestamp(change.time),
            "author": f"{change.author_name} ({change.get_author_kind_display()})",
            # The history of a merged site moves to the kept one.
            "former_name": change.site_name if change.site_name != site.name else "",
            "lines": describe_site_change(change, hidden_fields=() if can_configure else SUBMISSION_FIELDS),
        }
        for change in page
    ]
    return {"page": page, "rows": rows}

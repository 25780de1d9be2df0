"""Helpers shared by the views."""

import csv
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from operator import itemgetter
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.encoding import escape_uri_path
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from dashboard.filters import reject_repeated_parameters
from dashboard.period_form import bind_period_form
from exerciser.core.errors import GridexError
from exerciser.core.periods import Period, is_day_start, to_local_datetime
from exerciser.core.text import escape_csv_formula, strip_control_characters
from exerciser.models.sites import DEFAULT_CATEGORY, Category, Site

ViewFunction = Callable[..., HttpResponse]


def read_only_view(view: ViewFunction) -> ViewFunction:
    """Restrict `view` to GET and HEAD, and convert GridexError to a 400 page with its message.

    A valid Custom period redirects to `since` and `until`. For an invalid one, the picker shows the errors.
    """

    @wraps(view)
    def wrapper(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        try:
            reject_repeated_parameters(request.GET)
            if (form := bind_period_form(request.GET)) and form.is_valid():
                return redirect(f"{escape_uri_path(request.path)}?{form.build_query(request.GET)}")
            return view(request, **kwargs)
        except GridexError as error:
            return render(request, "400.html", {"message": str(error)}, status=400)

    return require_safe(wrapper)


def get_site_or_404(slug: str, *fields: str) -> Site:
    """Load the site with `slug`, restricted to `fields` if any are given."""
    try:
        return (Site.objects.only(*fields) if fields else Site.objects.all()).get(
            slug=strip_control_characters(slug)
        )
    except Site.DoesNotExist:
        raise Http404(f"slug: there is no site {slug!r}") from None


def build_csv_response(name: str, period: Period, rows: Iterable[Sequence[Any]]) -> HttpResponse:
    """Return a download named `NAME-FIRST_DAY-to-LAST_DAY.csv`. A partial day also has its time."""
    first, last = (
        day.isoformat() + ("" if is_day_start(edge) else f"T{to_local_datetime(edge):%H%M}")
        for day, edge in ((period.first_day, period.since), (period.last_day, period.until))
    )
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, f"{name}-{first}-to-{last}.csv") or ""
    csv.writer(response).writerows(map(escape_csv_formula, row) for row in rows)
    return response


def get_category_names() -> list[str]:
    """Return all category names, including DEFAULT_CATEGORY, sorted by `Category.order`."""
    categories = [(0, DEFAULT_CATEGORY), *Category.objects.values_list("order", "name")]
    return [name for _, name in sorted(categories, key=itemgetter(0))]

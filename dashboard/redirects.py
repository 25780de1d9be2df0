"""Redirect every URL of a merged site to the site that was kept."""

import re
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, HttpResponsePermanentRedirect
from django.utils.cache import add_never_cache_headers

from exerciser.models.sites import Site

_SITE_PATH_PATTERN = re.compile(r"(?:/api/v1)?/sites/(?P<slug>[-\w]+)(?=[/?]|$)", re.ASCII)


def redirect_merged_sites(
    get_response: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    def handle_request(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if response.status_code != 404:
            return response
        url = request.get_full_path()
        match = _SITE_PATH_PATTERN.match(url)
        site = match and Site.objects.filter(redirects__slug=match["slug"]).only("slug").first()
        if not match or not site:
            return response
        redirect = HttpResponsePermanentRedirect(
            url[: match.start("slug")] + site.slug + url[match.end("slug") :],
            preserve_request=request.method not in ("GET", "HEAD"),
        )
        # The slug becomes available again if the kept site is deleted.
        add_never_cache_headers(redirect)
        return redirect

    return handle_request

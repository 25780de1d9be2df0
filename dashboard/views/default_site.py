"""The visitor's default CE, the redirect target of `/`. Cookies are created only on an explicit choice."""

from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, HttpResponseForbidden
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from dashboard.views.common import get_site_or_404, read_only_view
from exerciser.core.periods import DAY
from exerciser.core.text import strip_control_characters
from exerciser.models.sites import Site

DEFAULT_SITE_COOKIE = "gridex_default_ce"
PROMPT_DISMISSED_COOKIE = "gridex_stop_asking"
# The maximum cookie lifetime that browsers allow.
COOKIE_MAX_AGE_SECONDS = 400 * DAY


def get_default_site(request: HttpRequest) -> Site | None:
    slug = strip_control_characters(request.COOKIES.get(DEFAULT_SITE_COOKIE, ""))
    if not slug:
        return None
    return Site.objects.filter(slug=slug).first() or Site.objects.filter(redirects__slug=slug).first()


def renew_preference_cookies(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    """Reset the expiry of existing preference cookies on each page navigation."""
    for name in (DEFAULT_SITE_COOKIE, PROMPT_DISMISSED_COOKIE):
        if name in request.COOKIES and request.headers.get("Sec-Fetch-Dest") == "document":
            _set_preference_cookie(request, response, name, strip_control_characters(request.COOKIES[name]))
    return response


@read_only_view
@never_cache
def redirect_to_default_site(request: HttpRequest) -> HttpResponse:
    return redirect(get_default_site(request) or "sites")


# Django's CSRF protection needs a cookie, and none may be set before the visitor opts in.
@csrf_exempt
@require_POST
def update_default_site(request: HttpRequest, slug: str) -> HttpResponse:
    if _is_cross_origin(request):
        return HttpResponseForbidden("Only gridex's own pages can change the default CE.")
    site = get_site_or_404(slug)
    query = request.GET.urlencode()
    response = redirect(site.get_absolute_url() + (query and f"?{query}"))
    match request.POST.get("answer"):
        case "yes":
            _set_preference_cookie(request, response, DEFAULT_SITE_COOKIE, site.slug)
        case "stop":
            _set_preference_cookie(request, response, PROMPT_DISMISSED_COOKIE, "yes")
        case "clear":
            response.delete_cookie(DEFAULT_SITE_COOKIE)
        case "no":
            pass
        case _:
            return HttpResponseBadRequest("answer: must be yes, no, stop or clear")
    return response


def _is_cross_origin(request: HttpRequest) -> bool:
    """Check the Sec-Fetch-Site or Origin header, which browsers set and pages cannot forge."""
    if "Sec-Fetch-Site" in request.headers:
        return request.headers["Sec-Fetch-Site"] != "same-origin"
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.get_host()


def _set_preference_cookie(request: HttpRequest, response: HttpResponse, name: str, value: str) -> None:
    response.set_cookie(
        name, value, max_age=COOKIE_MAX_AGE_SECONDS, secure=request.is_secure(), httponly=True, samesite="Lax"
    )

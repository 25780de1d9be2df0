"""The JSON API."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, ValidationError

from dashboard.api import checks, downtimes, incidents, load_tests, placement, site_writes, sites, usage
from dashboard.api.docs import ApiDocsPage
from dashboard.api.writes import StrictJsonParser
from dashboard.filters import reject_repeated_parameters
from exerciser.core.errors import GridexError


def _check_query_parameters(operation: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(operation)
    def wrapper(request: HttpRequest, **kwargs: Any) -> Any:
        if request.method == "GET":
            reject_repeated_parameters(request.GET)
        return operation(request, **kwargs)

    return wrapper


api = NinjaAPI(
    title="gridex API",
    version="1",
    description="The pages' numbers, unrounded. Times are Unix seconds or ISO 8601. Writes need a token.",
    urls_namespace="api",
    docs=ApiDocsPage(),
    parser=StrictJsonParser(),
)
api.add_decorator(_check_query_parameters)
api.add_router("", sites.router)
api.add_router("", site_writes.router)
api.add_router("", downtimes.router)
api.add_router("", placement.router)
api.add_router("", checks.router)
api.add_router("", incidents.router)
api.add_router("", usage.router)
api.add_router("", load_tests.router)


@api.exception_handler(GridexError)
def handle_gridex_error(request: HttpRequest, error: GridexError) -> HttpResponse:
    return api.create_response(request, {"detail": str(error)}, status=400)


@api.exception_handler(ValidationError)
def handle_validation_error(request: HttpRequest, error: ValidationError) -> HttpResponse:
    detail = "; ".join(f"{item['loc'][-1]}: {item['msg']}" for item in error.errors)
    return api.create_response(request, {"detail": detail}, status=400)


@api.exception_handler(AuthenticationError)
def handle_authentication_error(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    detail = "Authorization: a write needs the header `Authorization: Bearer TOKEN` with a valid API token"
    response = api.create_response(request, {"detail": detail}, status=401)
    response["WWW-Authenticate"] = 'Bearer realm="gridex"'
    return response


@api.exception_handler(PermissionDenied)
def handle_permission_error(request: HttpRequest, error: PermissionDenied) -> HttpResponse:
    return api.create_response(request, {"detail": str(error)}, status=403)


@api.exception_handler(Http404)
def handle_not_found(request: HttpRequest, error: Http404) -> HttpResponse:
    return api.create_response(request, {"detail": str(error)}, status=404)

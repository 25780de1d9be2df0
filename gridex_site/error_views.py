import sys

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.views import defaults

from exerciser.core.db import get_server_error


def handle_server_error(request: HttpRequest) -> HttpResponse:
    """Return 503 for a database outage, otherwise 500. As handler500, this also covers middleware errors."""
    if not isinstance(sys.exception(), OperationalError | InterfaceError):
        return defaults.server_error(request)
    # The server's message can name files and tables, so it goes only to the log.
    return HttpResponse(
        "gridex's database aborted this request. The web server's log has the cause.\n"
        if get_server_error(sys.exception())
        else "gridex cannot reach its database just now. This page will work again as soon as it can.\n",
        status=503,
        content_type="text/plain",
        headers={"Retry-After": "10"},
    )

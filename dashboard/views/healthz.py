from django.db import Error
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from exerciser.core.db import fetch_rows


@require_safe
@never_cache
def check_database_health(request: HttpRequest) -> HttpResponse:
    try:
        fetch_rows("SELECT 1")
    except Error:
        return HttpResponse("the database does not answer\n", content_type="text/plain", status=503)
    return HttpResponse("ok\n", content_type="text/plain")

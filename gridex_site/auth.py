"""Client IP detection for login throttling, and the GRIDEX_REQUIRE_LOGIN middleware."""

import binascii
from base64 import b64decode
from collections.abc import Callable
from ipaddress import ip_address

from django.conf import settings
from django.contrib.auth import authenticate
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.cache import patch_cache_control

from exerciser.registry.api_tokens import authenticate_token

RequestHandler = Callable[[HttpRequest], HttpResponse]

PUBLIC_PATHS = ("/healthz", "/login/", "/admin/login/")
BASIC_AUTH_PATH_PREFIXES = ("/api/", "/metrics")


def get_client_ip(request: HttpRequest) -> str:
    """Return the peer IP or, behind a trusted proxy, the last X-Forwarded-For entry.

    Earlier entries are client-supplied.
    """
    # REMOTE_ADDR is empty for a Unix socket, which is treated as loopback.
    peer_ip = ip_address(request.META.get("REMOTE_ADDR") or "127.0.0.1")
    if peer_ip.is_loopback or (settings.GRIDEX_BEHIND_PROXY and peer_ip.is_private):
        try:
            return str(ip_address(request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()))
        except ValueError:
            pass
    return str(peer_ip)


def require_login(get_response: RequestHandler) -> RequestHandler:
    def handle_request(request: HttpRequest) -> HttpResponse:
        allows_basic_auth = request.path.startswith(BASIC_AUTH_PATH_PREFIXES)
        if user := _authenticate_bearer(request) or (allows_basic_auth and _authenticate_basic(request)):
            request.user = user
        elif not settings.GRIDEX_REQUIRE_LOGIN or request.path in PUBLIC_PATHS:
            return get_response(request)
        if request.user.is_authenticated:
            response = get_response(request)
            patch_cache_control(response, private=True)
            return response
        if allows_basic_auth:
            challenge = {"WWW-Authenticate": 'Basic realm="gridex", Bearer realm="gridex"'}
            content = {"error": "Log in first.", "detail": "Authorization: send a valid API token."}
            return JsonResponse(content, status=401, headers=challenge)
        return redirect_to_login(request.get_full_path())

    return handle_request


def _authenticate_bearer(request: HttpRequest) -> User | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    # In the admin, a token could create users and tokens that outlive its revocation.
    if scheme.lower() != "bearer" or request.path_info.startswith("/admin/"):
        return None
    token = authenticate_token(secret.strip())
    return token.user if token else None


def _authenticate_basic(request: HttpRequest) -> User | None:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    try:
        username, _, password = b64decode(credentials.encode()).decode().partition(":")
    except binascii.Error, UnicodeError:
        return None
    if scheme.lower() != "basic" or not username.isprintable():
        return None
    # A proxy may forward its own Basic credentials, which must not count as failed logins.
    if not (settings.GRIDEX_REQUIRE_LOGIN or User.objects.filter(username=username, is_staff=True).exists()):
        return None
    return authenticate(request, username=username, password=password)

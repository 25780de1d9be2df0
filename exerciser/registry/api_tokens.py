"""Issue and verify API tokens."""

import secrets
from datetime import timedelta
from hashlib import sha256

from django.utils import timezone

from exerciser.models.api_tokens import ApiToken

TOKEN_PREFIX = "gridex_"
_LAST_USE_RESOLUTION = timedelta(minutes=1)


def issue_token(token: ApiToken) -> str:
    """Save `token` with the digest of a new secret, and return the secret, which is not stored."""
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    token.digest = _compute_digest(secret)
    token.save()
    return secret


def authenticate_token(secret: str) -> ApiToken | None:
    """Return the token of `secret` if its user is active, and record the use."""
    tokens = ApiToken.objects.filter(digest=_compute_digest(secret))
    token, now = tokens.filter(user__is_active=True).select_related("user").first(), timezone.now()
    if token and (token.last_used_at is None or now - token.last_used_at > _LAST_USE_RESOLUTION):
        tokens.update(last_used_at=now)
    return token


def _compute_digest(secret: str) -> str:
    # A secret has 256 random bits, so it needs neither a salt nor a slow hash.
    return sha256(secret.encode()).hexdigest()

"""Authentication and request parsing that all write operations share."""

from typing import Any

import orjson
from django.http import HttpRequest
from ninja.parser import Parser
from ninja.security import HttpBearer
from pydantic import BaseModel

from dashboard.api.schemas import Refusal
from exerciser.models.site_history import SiteChange
from exerciser.registry.api_tokens import authenticate_token
from exerciser.registry.history import Author

WRITE_ERRORS = dict.fromkeys((400, 401, 403, 404), Refusal)


class AuthenticatedRequest(HttpRequest):
    auth: Author


class BearerToken(HttpBearer):
    """Replaces the user of a session cookie, which must not authorize a write."""

    def authenticate(self, request: HttpRequest, token: str) -> Author | None:
        if (api_token := authenticate_token(token.strip())) is None:
            return None
        request.user = api_token.user
        return Author(SiteChange.AuthorKind.TOKEN, api_token.name)


class RequestBody(BaseModel, extra="forbid", strict=True):
    """Rejects unknown keys, so that a misspelled one is not silently ignored."""


class StrictJsonParser(Parser):
    """Unlike `json`, orjson rejects unpaired surrogates, which Postgres cannot store."""

    def parse_body(self, request: HttpRequest) -> Any:
        return orjson.loads(request.body)

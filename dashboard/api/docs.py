"""The API reference page. Swagger UI and ReDoc need inline styles, which the CSP forbids."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from ninja import NinjaAPI
from ninja.openapi.docs import DocsBase


class ApiDocsPage(DocsBase):
    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        schema = api.get_openapi_schema()
        operations = [
            {
                **operation,
                "method": method.upper(),
                "path": path,
                "request_type": _format_body_type(operation.get("requestBody", {})),
                "response_type": _format_body_type(operation["responses"][min(operation["responses"])]),
            }
            for path, methods in schema["paths"].items()
            for method, operation in methods.items()
        ]
        components = [
            (
                name,
                [
                    (key, _format_schema_type(field), field.get("description"))
                    for key, field in component["properties"].items()
                ],
            )
            for name, component in schema["components"]["schemas"].items()
            if "properties" in component and not name.endswith("Query")
        ]
        return render(
            request,
            "dashboard/api.html",
            {"info": schema["info"], "operations": operations, "components": components},
        )


def _format_body_type(body: dict[str, Any]) -> str:
    return _format_schema_type(body) if "content" in body else ""


def _format_schema_type(schema: dict[str, Any]) -> str:
    """Return a short type name for `schema`, such as `list of integer`."""
    match schema:
        case {"content": {"application/json": {"schema": nested_schema}}}:
            return _format_schema_type(nested_schema)
        case {"$ref": reference}:
            return str(reference).rpartition("/")[2]
        case {"anyOf": choices}:
            return " or ".join(map(_format_schema_type, choices))
        case {"items": nested_schema}:
            return f"list of {_format_schema_type(nested_schema)}"
        case {"additionalProperties": dict(nested_schema)}:
            return f"name: {_format_schema_type(nested_schema)}"
    return str(schema.get("type", "object"))

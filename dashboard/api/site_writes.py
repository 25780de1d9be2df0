from typing import TYPE_CHECKING, Annotated, Any

from ninja import Body, Field, Path, Router, Schema, Status
from pydantic import create_model

from dashboard.api.writes import WRITE_ERRORS, AuthenticatedRequest, BearerToken, RequestBody
from exerciser.admin.site_updates import upsert_site
from exerciser.formats.gridfile import COLUMN_PARSERS
from exerciser.models.sites import Site

router = Router()


def _define_setting(column: str) -> Any:
    if column == "aliases":
        return list[str] | None, Field(None, description="Replaces all aliases.")
    field: Any = Site._meta.get_field(column)
    value_type = str if field.is_relation else type(field.get_default())
    return value_type | None, Field(None, description="A name." if field.is_relation else field.help_text)


if TYPE_CHECKING:
    SiteSettings = RequestBody
else:
    SiteSettings = create_model(
        "SiteSettings", __base__=RequestBody, **{column: _define_setting(column) for column in COLUMN_PARSERS}
    )


class SavedSite(Schema):
    slug: str
    name: str
    changed: list[str] = Field(description="The keys whose stored values the request changed.")


@router.put(
    "/sites/{slug}",
    auth=BearerToken(),
    response={200: SavedSite, 201: SavedSite, **WRITE_ERRORS},
    operation_id="put_site",
    summary="Create or update a site",
)
def put_site(
    request: AuthenticatedRequest,
    slug: Annotated[
        str, Path(pattern=r"^[A-Za-z0-9_-]+$", max_length=100, description="Also a new site's default name.")
    ],
    settings: Body[SiteSettings],
) -> Status[SavedSite]:
    """Creates (201) or updates (200) a site. An omitted key is unchanged, and null resets it."""
    site, is_new, changed_keys = upsert_site(
        request, slug, settings.model_dump(exclude_unset=True), request.auth
    )
    return Status(201 if is_new else 200, SavedSite(slug=site.slug, name=site.name, changed=changed_keys))

"""URL slugs, which are assigned once and do not change when a row is renamed."""

from collections.abc import Iterable
from itertools import chain, count
from typing import Any

from django.db import models
from django.utils.text import slugify


def build_base_slug(name: str, fallback: str) -> str:
    return slugify(name.translate(str.maketrans("./@:", "----")))[:80].strip("-") or fallback


def reserve_slug(stem: str, used_slugs: set[str]) -> str:
    """Return the first of `stem`, `stem-2`, `stem-3`... that is not in `used_slugs`, and add it there."""
    candidates = chain([stem], (f"{stem}-{number}" for number in count(2)))
    slug = next(slug for slug in candidates if slug not in used_slugs)
    used_slugs.add(slug)
    return slug


class SluggedQuerySet(models.QuerySet[Any]):
    def assign_slugs(self, rows: list[Any]) -> None:
        if rows := [row for row in rows if not row.slug]:
            used_slugs = set(self.order_by().values_list("slug", flat=True))
            for row in rows:
                row.slug = reserve_slug(build_base_slug(row.name, row._meta.model_name), used_slugs)

    def bulk_create(self, objs: Iterable[Any], *args: Any, **kwargs: Any) -> list[Any]:
        rows = list(objs)
        self.assign_slugs(rows)
        return super().bulk_create(rows, *args, **kwargs)


class SluggedModel(models.Model):
    """A model whose slug is derived from its `name` by `save` and `bulk_create`."""

    slug = models.SlugField(max_length=100, unique=True, editable=False)

    objects = SluggedQuerySet.as_manager()

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        SluggedQuerySet(type(self)).assign_slugs([self])
        super().save(*args, **kwargs)

from collections import Counter
from itertools import chain, count
from typing import Any

import django.core.validators
from django.db import migrations, models
from django.db.models import Value
from django.db.models.functions import Lower
from django.utils.text import slugify

import exerciser.models.sites


def reserve_slug(name: str, fallback: str, used_slugs: set[str]) -> str:
    stem = slugify(name.translate(str.maketrans("./@:", "----")))[:80].strip("-") or fallback
    candidates = chain([stem], (f"{stem}-{number}" for number in count(2)))
    slug = next(slug for slug in candidates if slug not in used_slugs)
    used_slugs.add(slug)
    return slug


def create_institutions(apps: Any, schema_editor: Any) -> None:
    """Spellings that differ in case or spacing become one institution, with the most frequent one as name."""
    sites, institutions = (apps.get_model("exerciser", name).objects for name in ("Site", "Institution"))
    used_slugs: set[str] = set()
    for text, _ in Counter(sites.order_by("pk").values_list("institution_text", flat=True)).most_common():
        if name := " ".join(text.split()):
            institution = institutions.alias(key=Lower("name")).filter(key=Lower(Value(name))).first()
            if institution is None:
                institution = institutions.create(
                    name=name, slug=reserve_slug(name, "institution", used_slugs)
                )
            sites.filter(institution_text=text).update(institution=institution)
    # A table with pending deferred constraint checks cannot be altered.
    schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


def assign_project_slugs(apps: Any, schema_editor: Any) -> None:
    manager = apps.get_model("exerciser", "Project").objects
    used_slugs: set[str] = set()
    projects = list(manager.order_by("pk"))
    for project in projects:
        project.slug = reserve_slug(project.name, "project", used_slugs)
    manager.bulk_update(projects, ["slug"], batch_size=1000)


class Migration(migrations.Migration):
    dependencies = [("exerciser", "0012_credential_path_characters")]

    operations = [
        migrations.CreateModel(
            name="Institution",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slug", models.SlugField(editable=False, max_length=100, unique=True)),
                (
                    "name",
                    models.CharField(max_length=255, validators=[exerciser.models.sites.validate_one_line]),
                ),
                (
                    "registry_id",
                    models.CharField(
                        blank=True,
                        help_text="Its InstitutionID in OSG Topology.",
                        max_length=255,
                        validators=[exerciser.models.sites.validate_one_line],
                        verbose_name="registry ID",
                    ),
                ),
                (
                    "cluster_cpus",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="All CPUs of its clusters, including those that the grid does not get.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="cluster size (CPUs)",
                    ),
                ),
            ],
            options={
                "ordering": [Lower("name")],
                "constraints": [
                    models.UniqueConstraint(
                        Lower("name"),
                        name="institution_name",
                        violation_error_message="That institution exists already.",
                    )
                ],
            },
        ),
        migrations.RenameField("site", "institution", "institution_text"),
        migrations.AddField(
            "site",
            "institution",
            models.ForeignKey(
                blank=True,
                null=True,
                on_delete=models.SET_NULL,
                related_name="sites",
                to="exerciser.institution",
            ),
        ),
        migrations.RunPython(create_institutions),
        migrations.RemoveField("site", "institution_text"),
        migrations.AddField(
            "project",
            "field_of_science",
            models.CharField(
                blank=True, max_length=255, validators=[exerciser.models.sites.validate_one_line]
            ),
        ),
        migrations.AddField(
            "project", "slug", models.CharField(default="", max_length=100), preserve_default=False
        ),
        migrations.RunPython(assign_project_slugs),
        migrations.AlterField(
            "project", "slug", models.SlugField(editable=False, max_length=100, unique=True)
        ),
    ]

import json
from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def copy_admin_log(apps: Any, schema_editor: Any) -> None:
    """Copy the admin's log entries for sites, which name the changed fields but not their values."""
    SiteChange = apps.get_model("exerciser", "SiteChange")
    site_ids = {str(pk) for pk in apps.get_model("exerciser", "Site").objects.values_list("pk", flat=True)}
    entries = apps.get_model("admin", "LogEntry").objects.filter(
        content_type__app_label="exerciser", content_type__model="site"
    )
    changes = []
    for entry in entries.select_related("user").order_by("pk"):
        parts = json.loads(entry.change_message or "[]")
        labels = [label for part in parts for label in part.get("changed", {}).get("fields", [])]
        action = {1: "added", 2: "changed", 3: "deleted"}[entry.action_flag]
        if labels or action != "changed":
            changes.append(
                SiteChange(
                    site_id=int(entry.object_id) if entry.object_id in site_ids else None,
                    site_name=entry.object_repr,
                    time=int(entry.action_time.timestamp()),
                    author_kind="user",
                    author_name=entry.user.username,
                    action=action,
                    note=f"Changed {', '.join(labels)}" if labels else "",
                )
            )
    SiteChange.objects.bulk_create(changes, batch_size=1000)


class Migration(migrations.Migration):
    dependencies = [
        ("admin", "0003_logentry_add_action_flag_choices"),
        ("exerciser", "0004_downtimes_outages_and_trace_headers"),
    ]

    operations = [
        migrations.CreateModel(
            name="SiteChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("site_name", models.TextField(help_text="The site's name at `time`.")),
                ("time", models.BigIntegerField(db_index=True)),
                (
                    "author_kind",
                    models.TextField(
                        choices=[
                            ("user", "User"),
                            ("command", "Command"),
                            ("token", "API token"),
                            ("topology", "Topology"),
                        ]
                    ),
                ),
                ("author_name", models.TextField()),
                (
                    "action",
                    models.TextField(
                        choices=[
                            ("added", "Added"),
                            ("changed", "Changed"),
                            ("merged", "Merged"),
                            ("deleted", "Deleted"),
                        ]
                    ),
                ),
                ("values", models.JSONField(default=dict, help_text="`[old, new]` by field name.")),
                ("note", models.TextField(blank=True)),
                (
                    "site",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="changes",
                        to="exerciser.site",
                    ),
                ),
            ],
            options={
                "ordering": ["-time", "-pk"],
            },
        ),
        migrations.CreateModel(
            name="SiteRedirect",
            fields=[
                ("slug", models.SlugField(max_length=100, primary_key=True, serialize=False)),
                (
                    "site",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="redirects",
                        to="exerciser.site",
                    ),
                ),
            ],
        ),
        migrations.RunPython(copy_admin_log, migrations.RunPython.noop),
    ]

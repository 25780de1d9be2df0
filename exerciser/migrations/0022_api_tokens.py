import django.db.models.deletion
import django.db.models.functions.text
from django.conf import settings
from django.db import migrations, models

import exerciser.models.sites


class Migration(migrations.Migration):
    dependencies = [
        ("exerciser", "0021_load_tests"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AlterField(
            model_name="sitechange",
            name="action",
            field=models.TextField(
                choices=[
                    ("added", "Added"),
                    ("changed", "Changed"),
                    ("merged", "Merged"),
                    ("deleted", "Deleted"),
                    ("downtime", "Downtime"),
                ]
            ),
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="The author shown in a site's History.",
                        max_length=100,
                        validators=[exerciser.models.sites.validate_one_line],
                    ),
                ),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created")),
                ("last_used_at", models.DateTimeField(editable=False, null=True, verbose_name="last used")),
                (
                    "user",
                    models.ForeignKey(
                        help_text="The token has this user's permissions and editor limit.",
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="api_tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "API token",
                "ordering": [django.db.models.functions.text.Lower("name")],
                "constraints": [
                    models.UniqueConstraint(
                        django.db.models.functions.text.Lower("name"),
                        name="api_token_name",
                        violation_error_message="A token of that name exists already.",
                    )
                ],
            },
        ),
    ]

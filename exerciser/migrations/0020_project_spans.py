import django.db.models.deletion
from django.db import migrations, models

_COLUMNS = [
    "cpu_seconds",
    *(f"{name}_contributed_sum" for name in ("gpus", "memory")),
    *(f"{name}_{usage}_sum" for name in ("cpus", "memory") for usage in ("consumed", "measured")),
]
_FILL_SQL = f"""
    INSERT INTO exerciser_projectspanusage (series_id, day_start, project_id, {", ".join(_COLUMNS)})
    SELECT series_id, day_start - mod(mod(day_start, 1382400) + 1382400, 1382400), project_id,
           {", ".join(f"sum({name})" for name in _COLUMNS)}
    FROM exerciser_projectdailyusage GROUP BY 1, 2, 3"""


class Migration(migrations.Migration):
    dependencies = [
        ("exerciser", "0019_incidents_and_digests"),
    ]

    operations = [
        migrations.CreateModel(
            name="ProjectSpanUsage",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "series",
                        "day_start",
                        "project",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("day_start", models.BigIntegerField()),
                ("cpu_seconds", models.FloatField()),
                ("gpus_contributed_sum", models.FloatField(null=True)),
                ("memory_contributed_sum", models.FloatField(null=True)),
                ("cpus_consumed_sum", models.FloatField(null=True)),
                ("cpus_measured_sum", models.FloatField(null=True)),
                ("memory_consumed_sum", models.FloatField(null=True)),
                ("memory_measured_sum", models.FloatField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="exerciser.project",
                    ),
                ),
                (
                    "series",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="exerciser.capacityseries",
                    ),
                ),
            ],
        ),
        migrations.RunSQL(_FILL_SQL, migrations.RunSQL.noop),
    ]

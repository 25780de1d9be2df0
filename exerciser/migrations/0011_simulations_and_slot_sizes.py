import django.db.models.deletion
from django.db import migrations, models

_CONTINUE_SIMULATIONS_SQL = """
    INSERT INTO exerciser_simulation (site_id, number, seed, interval, created_at, last_sample_at)
    SELECT site_id, coalesce(substring(slug FROM '[0-9]{1,9}')::bigint, site_id), 1, 900,
           until - max_sample_ttl, (until - max_sample_ttl) / 900 * 900
    FROM exerciser_capacityseries JOIN exerciser_site site ON site.id = site_id
    WHERE simulated AND kind = 'live'
"""


class Migration(migrations.Migration):
    dependencies = [
        ("exerciser", "0010_shared_event_log_rollups"),
    ]

    operations = [
        migrations.CreateModel(
            name="Simulation",
            fields=[
                (
                    "site",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="exerciser.site",
                    ),
                ),
                ("number", models.BigIntegerField()),
                ("seed", models.BigIntegerField()),
                ("interval", models.IntegerField()),
                ("created_at", models.BigIntegerField()),
                ("last_sample_at", models.BigIntegerField()),
            ],
        ),
        migrations.AddField(
            model_name="dailyrollup",
            name="cluster_wait_seconds",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="dailyrollup",
            name="cluster_wait_sum",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="poolsnapshot",
            name="slot_sizes",
            field=models.BinaryField(default=b""),
        ),
        migrations.AddField(
            model_name="sample",
            name="cluster_wait",
            field=models.FloatField(null=True),
        ),
        migrations.RunSQL(_CONTINUE_SIMULATIONS_SQL, migrations.RunSQL.noop),
    ]

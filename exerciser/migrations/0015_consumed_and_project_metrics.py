"""Store Consumed for sites, and GPUs, memory and Consumed for projects. Existing rows report them as null."""

from django.db import migrations, models

CONSUMPTION_METRICS = ("cpus_consumed", "cpus_measured", "memory_consumed", "memory_measured")
PROJECT_METRICS = ("gpus_contributed", "memory_contributed", *CONSUMPTION_METRICS)
NEW_COLUMNS = {
    "sample": CONSUMPTION_METRICS,
    "dailyrollup": [
        f"{name}_{statistic}" for statistic in ("sum", "seconds") for name in CONSUMPTION_METRICS
    ],
    "projectdailyusage": [f"{name}_sum" for name in PROJECT_METRICS],
}
# The result is an uncompressed buffer whose only column is the CPUs.
PACK_PROJECT_CPUS = (
    """CREATE FUNCTION pg_temp.pack_array(float8[]) RETURNS bytea LANGUAGE sql IMMUTABLE AS
       $$ SELECT coalesce(string_agg(float8send(value), ''::bytea), '') FROM unnest($1) AS value $$""",
    "ALTER TABLE exerciser_sample ALTER project_amounts TYPE bytea USING pg_temp.pack_array(project_amounts)",
    "DROP FUNCTION pg_temp.pack_array",
)


class Migration(migrations.Migration):
    dependencies = [("exerciser", "0014_topology")]

    operations = [
        migrations.RenameField("sample", "project_cpus", "project_amounts"),
        migrations.RunSQL(
            PACK_PROJECT_CPUS,
            state_operations=[
                migrations.AlterField(
                    "sample", "project_amounts", models.BinaryField(help_text="See `encode_project_amounts`.")
                )
            ],
        ),
        *(
            migrations.AddField(model, column, models.FloatField(null=True))
            for model, columns in NEW_COLUMNS.items()
            for column in columns
        ),
    ]

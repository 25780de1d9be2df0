"""Convert capacity samples and rollups from positional float64 blobs to named columns."""

from collections.abc import Iterable, Mapping, Sequence
from compression import zstd
from typing import Any

import numpy as np
from django.apps.registry import Apps
from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.backends.utils import CursorWrapper

# The column order of the blobs in release 0.1.0.
ADDITIVE_METRICS = (
    *("cpus_allocated", "memory_allocated", "disk_allocated", "gpus_allocated"),
    *("cpus_contributed", "memory_contributed", "disk_contributed", "gpus_contributed"),
    *("eps", "stranded_cpus", "shared_disk_eps", "disk_cpus_allocated", "disk_cpus_contributed"),
    *("cluster_cpus_total", "cluster_cpus_busy"),
    *("cluster_jobs_running", "cluster_jobs_idle", "cluster_jobs_blocked"),
    *("grid_cpus", "local_cpus", "grid_jobs_idle", "local_jobs_idle", "grid_wait", "local_wait"),
)
LIMITED_METRICS = ("limited_cpus", "limited_memory", "limited_disk", "limited_gpus")
MEAN_METRICS = (*ADDITIVE_METRICS, "bcus_allocated", "bcus_contributed")
SAMPLE_COLUMNS = (*ADDITIVE_METRICS, "sized_eps", *LIMITED_METRICS)
ROLLUP_COLUMNS = (
    *(f"{name}_sum" for name in MEAN_METRICS),
    *(f"{name}_seconds" for name in MEAN_METRICS),
    *(f"{name}_peak" for name in ("cpus_allocated", "cpus_contributed", "shared_disk_eps", *LIMITED_METRICS)),
)
TOTALS_COLUMNS = ("bucket_start", *ROLLUP_COLUMNS)
USAGE_COLUMNS = ("bucket_start", "project_id", "cpu_seconds", "peak_cpus")
TREND_COLUMNS = (
    *("trend_bucket_start", "trend_cpus_allocated_sum", "trend_cpus_contributed_sum"),
    *("trend_cpus_allocated_seconds", "trend_cpus_contributed_seconds"),
)
KEY_TYPES = {"series_id": "int8", "day_start": "int8"}


def decode_rows(data: bytes, columns: Sequence[str]) -> np.ndarray:
    return np.frombuffer(data).reshape(-1, len(columns))


def replace_nan_with_null(values: np.ndarray) -> Any:
    return np.where(np.isnan(values), np.array(None), values).tolist()


def add_header(frame: bytes, columns: Sequence[str]) -> bytes:
    return f"{','.join(columns)}\n".encode() + zstd.decompress(frame)


def recompress_with_header(frame: bytes | None, columns: Sequence[str]) -> bytes | None:
    return frame and zstd.compress(add_header(frame, columns), level=1)


def copy_rows(
    cursor: CursorWrapper, table: str, column_types: Mapping[str, str], rows: Iterable[Sequence[Any]]
) -> None:
    with cursor.copy(f"COPY {table} ({', '.join(column_types)}) FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types(list(column_types.values()))
        for row in rows:
            copy.write_row(row)


def convert_samples(cursor: CursorWrapper, series_id: int) -> None:
    # Ids break ties between samples of one time, so new ids are assigned in the same order.
    cursor.execute(
        """SELECT track_id, ingest_id, source, time, until, outcome, amounts, projects
           FROM legacy_sample WHERE track_id = %s ORDER BY id""",
        [series_id],
    )
    rows = []
    for *keys, metrics, projects in cursor.fetchall():
        project_ids, cpus = decode_rows(projects, ("project_id", "cpus")).T
        values = replace_nan_with_null(np.frombuffer(metrics))
        rows.append((*keys, project_ids.astype(int).tolist(), cpus.tolist(), *values))
    column_types = {
        "series_id": "int8",
        "ingest_id": "int8",
        "source": "text",
        "time": "int8",
        "until": "int8",
        "outcome": "int2",
        "project_ids": "int4[]",
        "project_cpus": "float8[]",
        **dict.fromkeys(SAMPLE_COLUMNS, "float8"),
    }
    copy_rows(cursor, "exerciser_sample", column_types, rows)


def convert_days(cursor: CursorWrapper, series_id: int) -> None:
    cursor.execute(
        """SELECT start, trend, total, projects, hours, quarters, project_quarters
           FROM exerciser_day WHERE track_id = %s ORDER BY start""",
        [series_id],
    )
    intraday, daily, usage = [], [], []
    for start, trend, total, projects, hours, quarters, project_quarters in cursor.fetchall():
        blocks = [recompress_with_header(frame, TOTALS_COLUMNS) for frame in (hours, quarters)]
        blocks += [recompress_with_header(project_quarters, USAGE_COLUMNS)]
        blocks += [add_header(total, TOTALS_COLUMNS), add_header(projects, USAGE_COLUMNS)]
        intraday.append((series_id, start, *blocks))
        [values] = decode_rows(zstd.decompress(total), TOTALS_COLUMNS)[:, 1:].copy()
        sums, seconds = values[: 2 * len(MEAN_METRICS)].reshape(2, -1)
        is_unreported = seconds == 0
        sums[is_unreported] = seconds[is_unreported] = np.nan
        arrays = decode_rows(trend, TREND_COLUMNS).T.tolist()
        daily.append((series_id, start, *replace_nan_with_null(values), *arrays))
        for _, project_id, *usage_values in decode_rows(zstd.decompress(projects), USAGE_COLUMNS).tolist():
            usage.append((series_id, start, int(project_id), *usage_values))
    block_types = dict.fromkeys(("hours", "quarters", "project_quarters", "total", "project_total"), "bytea")
    daily_types = dict.fromkeys(ROLLUP_COLUMNS, "float8") | dict.fromkeys(TREND_COLUMNS, "float8[]")
    usage_types = {"project_id": "int4", "cpu_seconds": "float8", "peak_cpus": "float8"}
    copy_rows(cursor, "exerciser_intradayrollup", KEY_TYPES | block_types, intraday)
    copy_rows(cursor, "exerciser_dailyrollup", KEY_TYPES | daily_types, daily)
    copy_rows(cursor, "exerciser_projectdailyusage", KEY_TYPES | usage_types, usage)


def convert_all_series(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    with schema_editor.connection.cursor() as cursor:
        cursor.execute("SELECT id FROM exerciser_capacityseries ORDER BY id")
        for (series_id,) in cursor.fetchall():
            convert_samples(cursor, series_id)
            convert_days(cursor, series_id)


def build_series_field(related_name: str, **options: Any) -> models.ForeignKey[Any]:
    return models.ForeignKey(
        "exerciser.capacityseries", models.CASCADE, db_index=False, related_name=related_name, **options
    )


def build_primary_key(*names: str) -> models.CompositePrimaryKey:
    return models.CompositePrimaryKey(*names, blank=True, editable=False, primary_key=True, serialize=False)


class Migration(migrations.Migration):
    dependencies = [("exerciser", "0002_standard_names")]

    operations = [
        migrations.RenameField("pool", "due", "next_sample_at"),
        migrations.RenameField("pool", "attempted", "last_attempt_at"),
        migrations.RenameModel("Answer", "PoolSnapshot"),
        migrations.RenameField("poolsnapshot", "free", "free_slots"),
        migrations.RenameField("poolsnapshot", "reported", "reported_slot_keys"),
        migrations.RenameField("poolsnapshot", "counted", "counted_slot_keys"),
        migrations.AlterField(
            "poolsnapshot",
            "pool",
            models.OneToOneField("exerciser.pool", models.SET_NULL, null=True, related_name="snapshot"),
        ),
        # Copying to a new table, unlike updating each row, leaves no dead tuples.
        migrations.SeparateDatabaseAndState(
            state_operations=[migrations.DeleteModel("Sample"), migrations.DeleteModel("Day")],
            database_operations=[
                migrations.RunSQL(
                    """DROP INDEX sample_good, sample_source, sample_ingest;
                       ALTER INDEX exerciser_sample_pkey RENAME TO legacy_sample_pkey;
                       ALTER SEQUENCE exerciser_sample_id_seq RENAME TO legacy_sample_id_seq;
                       ALTER TABLE exerciser_sample RENAME TO legacy_sample"""
                )
            ],
        ),
        migrations.RemoveConstraint("track", "track_kind"),
        migrations.RenameModel("Track", "CapacitySeries"),
        migrations.RenameField("capacityseries", "longest_hold", "max_sample_ttl"),
        migrations.AlterField(
            "capacityseries",
            "site",
            models.ForeignKey("exerciser.site", models.CASCADE, related_name="capacity_series"),
        ),
        migrations.AddConstraint(
            "capacityseries",
            models.UniqueConstraint(
                fields=["site", "kind"], condition=models.Q(ingest=None), name="series_kind"
            ),
        ),
        migrations.CreateModel(
            "Sample",
            [
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("series", build_series_field("samples")),
                (
                    "ingest",
                    models.ForeignKey(
                        "exerciser.ingest", models.CASCADE, null=True, db_index=False, related_name="+"
                    ),
                ),
                ("time", models.BigIntegerField()),
                ("until", models.BigIntegerField()),
                *((column, models.FloatField(null=True)) for column in SAMPLE_COLUMNS),
                (
                    "outcome",
                    models.SmallIntegerField(choices=[(0, "Failed"), (1, "Absent"), (2, "Measured")]),
                ),
                ("source", models.TextField()),
                ("project_ids", ArrayField(models.IntegerField())),
                ("project_cpus", ArrayField(models.FloatField())),
            ],
            options={
                "indexes": [
                    models.Index(fields=["series", "time"], name="sample_series"),
                    models.Index(
                        fields=["series", "time"], condition=models.Q(outcome__gt=0), name="sample_good"
                    ),
                    models.Index(fields=["source", "time"], name="sample_source"),
                    models.Index(
                        fields=["ingest"], condition=models.Q(ingest__isnull=False), name="sample_ingest"
                    ),
                ]
            },
        ),
        migrations.CreateModel(
            "IntradayRollup",
            [
                ("pk", build_primary_key("series", "day_start")),
                ("series", build_series_field("intraday_rollups")),
                ("day_start", models.BigIntegerField()),
                ("total", models.BinaryField()),
                ("hours", models.BinaryField()),
                ("quarters", models.BinaryField()),
                ("project_total", models.BinaryField()),
                ("project_quarters", models.BinaryField(null=True, help_text="Pruned with the samples.")),
            ],
        ),
        migrations.CreateModel(
            "DailyRollup",
            [
                ("pk", build_primary_key("series", "day_start")),
                ("series", build_series_field("daily_rollups")),
                ("day_start", models.BigIntegerField()),
                *((column, ArrayField(models.FloatField())) for column in TREND_COLUMNS),
                *((column, models.FloatField(null=True)) for column in ROLLUP_COLUMNS),
            ],
        ),
        migrations.CreateModel(
            "ProjectDailyUsage",
            [
                ("pk", build_primary_key("series", "day_start", "project")),
                ("series", build_series_field("project_usage", db_constraint=False)),
                ("day_start", models.BigIntegerField()),
                ("cpu_seconds", models.FloatField()),
                ("peak_cpus", models.FloatField()),
                (
                    "project",
                    models.ForeignKey(
                        "exerciser.project",
                        models.DO_NOTHING,
                        db_index=False,
                        db_constraint=False,
                        related_name="daily_usage",
                    ),
                ),
            ],
        ),
        # Keep both totals in the row, and do not let Postgres compress any block.
        migrations.RunSQL(
            """ALTER TABLE exerciser_intradayrollup SET (toast_tuple_target = 4080),
               ALTER total SET STORAGE EXTERNAL, ALTER project_total SET STORAGE EXTERNAL,
               ALTER hours SET STORAGE EXTERNAL, ALTER quarters SET STORAGE EXTERNAL,
               ALTER project_quarters SET STORAGE EXTERNAL"""
        ),
        migrations.RunPython(convert_all_series),
        migrations.RunSQL("DROP TABLE legacy_sample, exerciser_day"),
    ]

"""Rename models, fields, indexes and constraints. No table is rewritten."""

from django.db import migrations, models

MODEL_NAMES = {
    "Problem": "FailureRecord",
    "Message": "ErrorMessage",
    "Tally": "JobRollup",
    "LoggedJobs": "JobEventGroup",
    "LoggedSite": "SiteNameMapping",
    "LoggedSignals": "ResourceStatusEvents",
    "TraceCount": "TraceStatistics",
}
FIELD_NAMES = {
    "installation": {"tag": "uuid"},
    "accesspoint": {"folder_id": "workspace_id", "seen_at": "last_polled_at"},
    "logposition": {"head": "head_digest", "tail": "tail_digest"},
    "sitequeue": {
        "idle": "idle_count",
        "running": "running_count",
        "held": "held_count",
        "removing": "removing_count",
        "holding_back": "is_backing_off",
        "credential_fault": "credential_error",
        "recipe": "submit_config_hash",
        "fresh_start": "backoff_reset_job_id",
    },
    "alert": {
        "awaits_recovery": "is_awaiting_recovery",
        "attempts": "attempt_count",
        "next_attempt": "next_attempt_at",
    },
    "sitehealth": {"waited": "wait_seconds"},
    "heartbeat": {"at": "recorded_at"},
    "ingestsite": {"discovered": "is_discovered"},
    "failurerecord": {"raw": "raw_message"},
    "outage": {"changed": "changed_at", "is_over": "is_resolved"},
    "jobrollup": {
        "start": "bucket_start",
        "width": "bucket_seconds",
        "message": "message_digest",
        "moment": "run_timestamp_sum",
        "submitted": "submitted_count",
        "received": "received_count",
        "done": "done_count",
        "errors": "error_count",
        "running": "running_delta",
        "detail": "packed_deltas",
    },
    "jobeventgroup": {
        "block": "id_block",
        "bucket": "group_key",
        "low": "min_job_id",
        "high": "max_job_id",
        "jobs": "packed_events",
    },
    "resourcestatusevents": {
        "first": "first_tick",
        "last": "last_tick",
        "ups": "up_ticks",
        "counts": "is_outage_start",
    },
    "matchresult": {"verdict": "status"},
    "trace": {
        "family": "overlap_group_id",
        "marks": "job_type_flags",
        "offset": "time_offset",
        "allocated": "allocated_cpus",
        "projects": "project_names",
    },
    "tracecluster": {"numbers": "codes"},
    "tracebatch": {
        "first_submit": "min_submit_time",
        "last_submit": "max_submit_time",
        "jobs": "packed_jobs",
    },
    "tracestatistics": {
        "jobs": "job_count",
        "reservations": "reservation_count",
        "interactive": "interactive_count",
        "coallocated": "coallocated_count",
        "waits": "wait_histogram",
    },
}
# Model, old name, new name, and the definition in terms of the new field names.
INDEXES = [
    ("job", "job_ended_anywhere", "job_ended_all_sites", ["ended"], None),
    ("failurerecord", "problem_site", "failure_record_site", ["site", "time"], None),
    ("failurerecord", "problem_source", "failure_record_source", ["source", "time"], None),
    (
        "jobrollup",
        "tally_time",
        "job_rollup_time",
        ["bucket_seconds", "bucket_start", "message_digest"],
        None,
    ),
    ("jobrollup", "tally_source", "job_rollup_source", ["source"], ~models.Q(source=0)),
    ("jobeventgroup", "logged_jobs_block", "job_event_group_block", ["source", "id_block"], None),
    (
        "jobeventgroup",
        "logged_jobs_bucket",
        "job_event_group_key",
        ["group_key", "max_job_id", "min_job_id"],
        None,
    ),
    ("resourcestatusevents", "logged_signals_site", "resource_status_site", ["site", "last_tick"], None),
    (
        "resourcestatusevents",
        "logged_signals_down",
        "resource_status_down",
        ["site", "last_tick"],
        models.Q(up_ticks=None),
    ),
]


class Migration(migrations.Migration):
    dependencies = [("exerciser", "0001_initial")]

    operations = [
        *(migrations.RenameModel(old, new) for old, new in MODEL_NAMES.items()),
        # Postgres updates indexes and keys when a column is renamed, but RenameField does not update their
        # migration state. Replacing them in the state alone avoids rebuilding them.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveField("jobrollup", "pk"),
                *(migrations.RemoveIndex(model, old) for model, old, *_ in INDEXES),
            ]
        ),
        migrations.RemoveConstraint("logposition", "log_position_head"),
        *(
            migrations.RenameField(model, old, new)
            for model, names in FIELD_NAMES.items()
            for old, new in names.items()
        ),
        migrations.AddConstraint(
            "logposition",
            models.UniqueConstraint(fields=["access_point", "head_digest"], name="log_position_head_digest"),
        ),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AddField(
                    "jobrollup",
                    "pk",
                    models.CompositePrimaryKey(
                        "site", "bucket_seconds", "bucket_start", "message_digest", "source", serialize=False
                    ),
                ),
                *(
                    migrations.AddIndex(model, models.Index(fields=fields, condition=condition, name=old))
                    for model, old, _, fields, condition in INDEXES
                ),
            ]
        ),
        *(migrations.RenameIndex(model, new_name=new, old_name=old) for model, old, new, *_ in INDEXES),
        # These change only `help_text` and `related_name`.
        migrations.AlterField(
            "alert",
            "subject",
            models.TextField(help_text="The site or gridex component that the alert concerns."),
        ),
        migrations.AlterField(
            "failurerecord",
            "job",
            models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=models.DO_NOTHING,
                related_name="failures",
                to="exerciser.job",
            ),
        ),
        migrations.AlterField(
            "failurerecord", "message", models.TextField(help_text="Redacted for public display.")
        ),
        migrations.AlterField(
            "failurerecord",
            "site",
            models.ForeignKey(
                db_index=False, on_delete=models.CASCADE, related_name="failures", to="exerciser.site"
            ),
        ),
        migrations.AlterField(
            "failurerecord",
            "source",
            models.BigIntegerField(default=0, help_text="An ingest id, or 0 for live data."),
        ),
        migrations.AlterField(
            "ingest",
            "fingerprint",
            models.TextField(blank=True, help_text="A snapshot's hash, to detect duplicate imports."),
        ),
        migrations.AlterField(
            "ingestsite",
            "is_discovered",
            models.BooleanField(help_text="Whether the site was created by an ingest."),
        ),
        migrations.AlterField(
            "job",
            "ended",
            models.BigIntegerField(help_text="Time at which the job left the queue.", null=True),
        ),
        migrations.AlterField(
            "job",
            "message",
            models.TextField(blank=True, help_text="Redacted message of the latest failure."),
        ),
        migrations.AlterField(
            "job", "started", models.BigIntegerField(help_text="Time of the first execution.", null=True)
        ),
        migrations.AlterField(
            "jobeventgroup",
            "group_key",
            models.BigIntegerField(help_text="Hash of id_block and the submit origin."),
        ),
        migrations.AlterField(
            "jobeventgroup",
            "id_block",
            models.BigIntegerField(help_text="Identifies a fixed-size range of job ids."),
        ),
        migrations.AlterField(
            "jobeventgroup",
            "min_job_id",
            models.BigIntegerField(help_text="Cluster and proc, packed into one integer."),
        ),
        migrations.AlterField(
            "jobrollup",
            "message_digest",
            models.BigIntegerField(help_text="The digest of an error message, or 0."),
        ),
        migrations.AlterField(
            "jobrollup",
            "packed_deltas",
            models.BinaryField(
                help_text="Individual counter deltas. Set only at the finest resolution, until pruned.",
                null=True,
            ),
        ),
        migrations.AlterField(
            "jobrollup",
            "run_timestamp_sum",
            models.BigIntegerField(help_text="Sum of start times minus sum of stop times."),
        ),
        migrations.AlterField(
            "jobrollup", "running_delta", models.IntegerField(help_text="Start count minus stop count.")
        ),
        migrations.AlterField(
            "jobrollup", "source", models.BigIntegerField(help_text="An ingest id, or 0 for live data.")
        ),
        migrations.AlterField(
            "outage",
            "changed_at",
            models.BigIntegerField(help_text="Time of the latest recorded failure, or of the recovery."),
        ),
        migrations.AlterField("resourcestatusevents", "is_outage_start", models.BooleanField(default=False)),
        migrations.AlterField(
            "sitehealth",
            "window_start",
            models.BigIntegerField(help_text="Null while the site's errors are suppressed.", null=True),
        ),
        migrations.AlterField(
            "trace",
            "job_type_flags",
            models.SmallIntegerField(help_text="Bit mask of the job types that the file lists."),
        ),
        migrations.AlterField(
            "trace",
            "overlap_group_id",
            models.BigIntegerField(help_text="Shared by traces that have jobs in common."),
        ),
        migrations.AlterField(
            "trace", "project_names", models.JSONField(help_text="Indexed by a job's project code.")
        ),
        migrations.AlterField(
            "trace",
            "time_offset",
            models.BigIntegerField(help_text="Seconds added to trace times to obtain Unix timestamps."),
        ),
        migrations.AlterField(
            "tracecluster",
            "codes",
            models.JSONField(help_text="The values of a job's cluster code that refer to this cluster."),
        ),
        migrations.AlterField(
            "tracestatistics",
            "wait_histogram",
            models.JSONField(help_text="Pairs of rounded queue wait in seconds and job count."),
        ),
    ]

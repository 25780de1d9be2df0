"""Recount the event logs that an earlier release counted, once the schema is current."""

from typing import Any

from django.db import connection, transaction

from exerciser.models.ingests import EVENT_LOG_FORMAT, Ingest


def recount_after_migration(**signal_arguments: Any) -> None:
    """A `post_migrate` receiver. It uses the current accounting rules, which a migration cannot import."""
    from django.db.migrations.executor import MigrationExecutor

    # `flush` sends the signal too, without a plan.
    if "plan" not in signal_arguments:
        return
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return
    if Ingest.objects.filter(format=EVENT_LOG_FORMAT, fingerprint="").exists():
        from exerciser.ingest.eventlog.maintenance import recount_outdated_logs
        from exerciser.sites.locks import acquire_ingest_lock
        from exerciser.sites.resolver import SiteResolver

        with transaction.atomic():
            acquire_ingest_lock()
            recount_outdated_logs(SiteResolver())

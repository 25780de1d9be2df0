from django.apps import AppConfig
from django.db.models.signals import post_migrate


class ExerciserConfig(AppConfig):
    name = "exerciser"
    verbose_name = "Grid"

    def ready(self) -> None:
        from exerciser.ingest.upgrade import recount_after_migration
        from exerciser.sites.permissions import create_editors_group

        post_migrate.connect(create_editors_group, sender=self)
        post_migrate.connect(recount_after_migration, sender=self)

import secrets
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command

from exerciser.management.base import GridexCommand
from gridex_site.sandbox import scenario


class Command(GridexCommand):
    help = "Create or upgrade the database's tables, and create an admin if there is none."

    def handle(self, *args: Any, **options: Any) -> None:
        call_command("migrate", interactive=False, verbosity=0)
        if settings.GRIDEX_SANDBOX:
            scenario.populate_sandbox()
        # Create the admin last, so that no step can fail between generating and printing the password.
        if not User.objects.filter(is_superuser=True).exists() and not User.objects.filter(username="admin"):
            password = secrets.token_urlsafe(15)
            User.objects.create_superuser("admin", password=password)
            self.write_line(f"Admin login: admin  Password: {password}")
            self.write_line("The password is shown only this once. To reset it: gridex changepassword admin")

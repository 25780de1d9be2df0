from typing import Any

from exerciser.core.errors import GridexError
from exerciser.management.base import GridexCommand


class Command(GridexCommand):
    help = "Checks the database, broker, workers, schedds, collectors, credentials and alerts."

    def handle(self, *args: Any, **options: Any) -> None:
        from exerciser.doctor import run_dependency_checks

        failed_checks = []
        for result in run_dependency_checks():
            if result.remedy:
                failed_checks.append(result.check_name)
                self.write_line(
                    f"FAIL  {result.check_name}: {result.message.rstrip('.')}. To fix: {result.remedy}."
                )
            else:
                self.write_line(
                    f"{'skip' if result.is_skipped else 'ok':4}  {result.check_name}: {result.message}"
                )
            self.stdout.flush()
        if failed_checks:
            raise GridexError(f"failed checks: {', '.join(dict.fromkeys(failed_checks))}")

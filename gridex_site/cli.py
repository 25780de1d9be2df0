"""Entry point of `gridex` and `manage.py`. Reports each user-correctable error as one line."""

import atexit
import gc
import io
import os
import signal
import sys
from difflib import get_close_matches
from importlib.metadata import version

import django
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.management import CommandError, execute_from_command_line, get_commands
from django.db import InterfaceError, OperationalError

from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from gridex_site import home

SERVER_COMMANDS = ("web", "worker", "beat")
HELP_TEXT = """\
usage: gridex COMMAND [ARGUMENTS]

Tests every site of an HTCondor grid, and shows what each one contributes.

  up             Run the dashboard and its workers; --sandbox adds a private grid
  sites          Add, list, pause, resume, merge, import and export sites
  pools          Add, list and remove the pools whose capacity is sampled
  topology       Sync sites, projects and downtimes from OSG Topology
  downtimes      Add, list and remove downtimes
  access_points  Distribute sites among schedds
  report         Print the Status Summary and Error Details
  usage          Print hours by site, institution, project, field or month
  incidents      List failures, and what their sites have in common
  ingest         Read event logs, job history, pool dumps, traces and showq output
  ingests        List the files that were read, and undo one
  probe          Run one test job now
  checks         Run Nagios-style checks on worker nodes, and show their results
  stress         Hold increasing numbers of jobs at a site
  replay         Submit the jobs of a workload trace to a site
  load_tests     List, show, stop and compare stress runs and replays
  diagnose       Explain why jobs are not running
  doctor         Check gridex itself
  tokens         Add, list and revoke API tokens
  backup         Save the database to a file
  restore        Load a backup into an empty database

`gridex COMMAND --help` describes one. `gridex help` lists the rest, Django's included."""


def main() -> None:
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print(HELP_TEXT)
    elif sys.argv[1:] == ["--version"]:
        print(version("gridex"))
    else:
        # At the default thresholds, garbage collection takes up to 25% of an ingest, or of a report at exit.
        if sys.argv[1] not in SERVER_COMMANDS:
            gc.set_threshold(50_000, 20)
        atexit.register(gc.freeze)
        sys.exit(_run_command())


def _run_command() -> str | int:
    os.environ["DJANGO_SETTINGS_MODULE"] = "gridex_site.settings"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _validate_command_name(sys.argv[1])
        execute_from_command_line(["gridex", *sys.argv[1:]])
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader (such as `head`) closed the pipe. os._exit skips the final flush, which would fail too.
        os._exit(128 + signal.SIGPIPE)
    except ValidationError as error:
        return _format_error_message(" ".join(error.messages))
    except (OperationalError, InterfaceError) as error:
        # Imported here because loading psycopg would slow `gridex --help`.
        from exerciser.core.db import get_server_error

        if server_error := get_server_error(error):
            return _format_error_message(f"the database aborted the operation: {server_error}")
        if not os.environ.get("DATABASE_URL"):
            return _format_error_message(home.format_no_stack_message())
        return _format_error_message(f"the database does not answer: {str(error).partition(chr(10))[0]}")
    except OSError as error:
        return _format_error_message(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (GridexError, CommandError, ImproperlyConfigured) as error:
        return _format_error_message(str(error).removeprefix("Error: "))
    return 0


def _validate_command_name(name: str) -> None:
    django.setup()
    if name not in (*get_commands(), "help", "version"):
        close_matches = get_close_matches(name, get_commands(), 1)
        hint = f"did you mean {close_matches[0]}?" if close_matches else "`gridex --help` lists them"
        raise GridexError(f"there is no command {name!r}; {hint}")


def _format_error_message(cause: str) -> str:
    return f"gridex: {strip_control_characters(cause)}"

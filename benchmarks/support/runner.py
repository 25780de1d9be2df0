"""Runs one benchmark at one scale, and writes each result as a line of JSON."""

import json
import os
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import django

from exerciser.core.db import fetch_rows

name, scale, directory = sys.argv[1:]
os.environ["DJANGO_SETTINGS_MODULE"] = "gridex_site.settings"
django.setup()

# Redirect the standard output of the benchmark and its subprocesses to standard error.
results_file = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)

scratch_directory = Path(directory, "scratch")
scratch_directory.mkdir()
for result in import_module(f"benchmarks.{name}").run_benchmark(int(scale), scratch_directory):
    database_mb = fetch_rows("SELECT pg_database_size(current_database())")[0][0] / 2**20
    print(json.dumps([asdict(result), database_mb], default=float), file=results_file, flush=True)

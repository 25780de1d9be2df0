"""Load what release 0.1.0 recorded, and compare current responses with it."""

import csv
import io
import json
import lzma
import math
import re
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from urllib.parse import urlsplit

from django.core.management import call_command
from prometheus_client.parser import text_string_to_metric_families

DATA_DIRECTORY = Path(__file__).with_name("data")
RECORDING = json.loads(lzma.decompress((DATA_DIRECTORY / "recording.json.xz").read_bytes()))
RELATIVE_TOLERANCE = 1e-9


def _remove_double_counted_jobs(responses):
    """0.1.0 counted the jobs that overlap-second.log continues twice; they are all that Unassigned has."""
    for url, response in responses.items():
        if url.startswith("/api/v1/report") and response["status"] == 200:
            report = json.loads(response["text"])
            for key in ("sites", "errors"):
                report[key] = [row for row in report[key] if row["site"] != "Unassigned"]
            response["text"] = json.dumps(report)
        elif url.startswith(("/report.csv", "/metrics")):
            response["text"] = re.sub(
                r'(?m)^(Unassigned,|\w+_24h\{site="unassigned").*\n', "", response["text"]
            )


def _add_institution_labels(responses):
    """gridex_site_info has gained this label."""
    metrics = responses["/metrics"]
    for site in json.loads(responses["/api/v1/sites"]["text"])["sites"]:
        metrics["text"] = re.sub(
            rf'(?m)^(gridex_site_info{{.*site="{site["slug"]}")',
            rf'\1,institution="{site["institution"]}"',
            metrics["text"],
        )


_add_institution_labels(RECORDING["responses"])
_remove_double_counted_jobs(RECORDING["responses"])
for _name, _ingest in RECORDING["ingests"].items():
    _remove_double_counted_jobs(_ingest["before_undo"])
    if not _name.startswith("overlap-"):
        _remove_double_counted_jobs(_ingest["after_undo"])


def run_command(*arguments):
    output = io.StringIO()
    call_command(*map(str, arguments), stdout=output)
    return output.getvalue()


def find_differences(expected, actual, path=""):
    """Yield a message for each value of `expected` that `actual` lacks or changes. New keys are allowed."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key in actual:
                yield from find_differences(value, actual[key], f"{path}.{key}")
            else:
                yield f"{path}.{key}: key is missing"
    elif isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            yield f"{path}: expected {len(expected)} items, got {len(actual)}"
        elif expected != actual:
            for index, pair in enumerate(zip(expected, actual, strict=True)):
                yield from find_differences(*pair, f"{path}[{index}]")
    elif not _is_equal(expected, actual):
        yield f"{path}: expected {expected!r:.300}, got {actual!r:.300}"


def _is_equal(expected, actual):
    if type(expected) is float and type(actual) in (int, float):
        return math.isclose(expected, actual, rel_tol=RELATIVE_TOLERANCE)
    return expected == actual


def parse_csv(text):
    """Return each blank-line-separated table as `{heading: cells}`, so that a new column is a new key."""
    rows = csv.reader(io.StringIO(text))
    tables = [zip(*table, strict=True) for has_cells, table in groupby(rows, any) if has_cells]
    return [{heading: list(map(_parse_cell, cells)) for heading, *cells in table} for table in tables]


def _parse_cell(cell):
    with suppress(ValueError):
        return float(cell)
    return cell


def _parse_response(url, text):
    path = urlsplit(url).path
    if path == "/metrics":
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        return {f"{sample.name}{sorted(sample.labels.items())}": sample.value for sample in samples}
    return parse_csv(text) if path.endswith(".csv") else json.loads(text)


def assert_responses_match(client, expected_responses):
    assert expected_responses
    differences = []
    for url, expected in expected_responses.items():
        response = client.get(url)
        if response.status_code != expected["status"]:
            differences.append(f"{url}: expected status {expected['status']}, got {response.status_code}")
        elif response.status_code == 200:
            bodies = (_parse_response(url, text) for text in (expected["text"], response.text))
            differences += find_differences(*bodies, f"{url} ")
    if differences:
        raise AssertionError("\n".join([f"{len(differences)} differences from 0.1.0:", *differences[:30]]))

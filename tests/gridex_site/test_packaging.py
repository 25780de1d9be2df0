import json
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dashboard.charts import plotly_js

REPOSITORY_ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())


def parse_applicable_requirements(lines, extras=()):
    return [
        requirement
        for requirement in map(Requirement, lines)
        if not requirement.marker
        or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras))
    ]


def collect_transitive_requirements(requirements, visited):
    for requirement in requirements:
        if requirement not in visited:
            visited.add(requirement)
            collect_transitive_requirements(
                parse_applicable_requirements(metadata.requires(requirement.name) or [], requirement.extras),
                visited,
            )
    return visited


def test_requirements_file_pins_all_transitive_dependencies():
    project = PYPROJECT["project"]
    extras = project["optional-dependencies"]
    required = collect_transitive_requirements(
        parse_applicable_requirements(project["dependencies"] + extras["test"]), set()
    )
    pins = {
        canonicalize_name(pin.name): str(pin.specifier).removeprefix("==")
        for pin in parse_applicable_requirements(
            (REPOSITORY_ROOT / "requirements.txt").read_text().splitlines()
        )
    }

    unpinned = [
        str(requirement)
        for requirement in [*required, *parse_applicable_requirements(extras["bench"])]
        if (version := pins.get(canonicalize_name(requirement.name))) is None
        or version not in requirement.specifier
    ]
    assert unpinned == []


def test_plotly_bundle_is_the_pinned_basic_one():
    version = json.loads((REPOSITORY_ROOT / "package.json").read_text())["dependencies"][
        "plotly.js-basic-dist-min"
    ]
    header = plotly_js.load_plotly_bundle().source_path.read_text()[:100]
    assert f"(basic - minified) v{version}\n" in header, "run `npm run bundle` or scripts/setup"
    assert "resolved" not in (REPOSITORY_ROOT / "package-lock.json").read_text()


def test_build_without_npm_uses_full_plotly_bundle(monkeypatch, tmp_path):
    monkeypatch.setattr(plotly_js, "BASIC_BUNDLE_PATH", tmp_path / "absent.js")
    assert "* plotly.js v" in plotly_js.load_plotly_bundle.__wrapped__().source_path.read_text()[:100]


def test_package_data_patterns_include_every_file():
    setuptools = PYPROJECT["tool"]["setuptools"]
    top_level_packages = [
        REPOSITORY_ROOT / name.rstrip("*") for name in setuptools["packages"]["find"]["include"]
    ]
    packages = [
        path.parent
        for top_level_package in top_level_packages
        for path in top_level_package.rglob("__init__.py")
    ]
    patterns = ["**/*.py", *setuptools["package-data"]["*"]]
    packaged_files = {path for package in packages for pattern in patterns for path in package.glob(pattern)}

    files = {
        path
        for top_level_package in top_level_packages
        for path in top_level_package.rglob("[!.]*")
        if path.is_file() and path.suffix != ".pyc"
    }
    assert files - packaged_files == set()

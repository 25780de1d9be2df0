"""Locates plotly.js, and publishes it under a URL that browsers can cache indefinitely."""

import re
import shutil
import zlib
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings
from whitenoise.compress import Compressor

# Copied from npm by `npm run bundle`. It has only scatter, bar and pie traces.
BASIC_BUNDLE_PATH = Path(__file__).parents[1] / "vendor" / "plotly-basic.min.js"


@dataclass(frozen=True)
class PlotlyBundle:
    url: str
    """Contains a checksum of the file."""
    source_path: Path
    style_ids: list[str]
    """plotly injects a <style>, which the CSP forbids, for each of these ids that is not in the page."""


def get_full_bundle_path() -> Path:
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


@cache
def load_plotly_bundle() -> PlotlyBundle:
    """Return the basic bundle, or the plotly package's full one if gridex was built without npm."""
    source_path = BASIC_BUNDLE_PATH if BASIC_BUNDLE_PATH.exists() else get_full_bundle_path()
    source = source_path.read_bytes()
    map_style_ids = re.findall(rb'getElementById\("([0-9a-f]{64})"\)', source)
    style_ids = ["plotly.js-style-global", *map(bytes.decode, map_style_ids)]
    return PlotlyBundle(f"/scripts/plotly-{zlib.crc32(source):08x}.js", source_path, style_ids)


def collect_bundle() -> None:
    """Writes plotly.js and its compressed variants to WHITENOISE_ROOT, once per plotly version."""
    target_path = settings.WHITENOISE_ROOT / load_plotly_bundle().url.removeprefix("/")
    if target_path.exists():
        return
    target_path.parent.mkdir(parents=True, exist_ok=True)
    # Web servers can start concurrently, so each file is renamed atomically, target_path last.
    with TemporaryDirectory(dir=settings.WHITENOISE_ROOT.parent) as staging_directory:
        staged_path = shutil.copyfile(
            load_plotly_bundle().source_path, Path(staging_directory, target_path.name)
        )
        for path in [*Compressor(quiet=True).compress(str(staged_path)), staged_path]:
            Path(path).move_into(target_path.parent)

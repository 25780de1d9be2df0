"""Renders a weekly CPU trend as an inline SVG for a table row."""

from collections.abc import Sequence
from itertools import groupby

from django.utils.safestring import SafeString

SPARKLINE_HEIGHT = 24
_PATH_STEPS = [f"{SPARKLINE_HEIGHT - height}h1" for height in range(SPARKLINE_HEIGHT + 1)]

TrendValues = Sequence[float | None]


def render_sparkline(allocated: TrendValues, contributed: TrendValues) -> SafeString:
    if not (peak := max(filter(None, (*allocated, *contributed)), default=0)):
        return SafeString()
    line = "".join(f"M{start} {steps}" for start, steps in _build_path_segments(allocated, peak))
    area = "".join(
        f"M{start} {SPARKLINE_HEIGHT}V{steps}V{SPARKLINE_HEIGHT}"
        for start, steps in _build_path_segments(contributed, peak)
    )
    return SafeString(
        f'<svg class="sparkline" viewBox="0 -1 {len(allocated)} {SPARKLINE_HEIGHT + 2}" '
        f'preserveAspectRatio="none" role="img" aria-label="Up to {peak:,.0f} CPUs">'
        f'<path d="{area}"/><path d="{line}"/></svg>'
    )


def _build_path_segments(values: TrendValues, peak: float) -> list[tuple[int, str]]:
    """Return `(start_index, svg_path_commands)` for each run of `values` that contains no None."""
    segments, start, scale = [], 0, SPARKLINE_HEIGHT / peak
    steps = ["" if value is None else _PATH_STEPS[int(value * scale + 0.5)] for value in values]
    if all(steps):
        return [(0, "V".join(steps))]
    for has_values, group in groupby(steps, bool):
        segment = list(group)
        if has_values:
            segments.append((start, "V".join(segment)))
        start += len(segment)
    return segments

"""Describe a recorded configuration change of a site."""

from collections.abc import Iterable
from typing import Any

from exerciser.models.site_history import SiteChange
from exerciser.models.sites import Site


def describe_site_change(change: SiteChange, hidden_fields: Iterable[str] = ()) -> list[str]:
    """Return one line per effect of `change`. The values of `hidden_fields` are omitted."""
    summary = change.note or ("" if change.action == SiteChange.Action.CHANGED else change.action.title())
    lines = [summary] if summary else []
    for name, (old, new) in change.values.items():
        label = str(getattr(Site._meta.get_field(name), "verbose_name", name))
        label = label[0].upper() + label[1:]
        if name in hidden_fields:
            lines.append(f"{label} changed")
        elif change.action == SiteChange.Action.ADDED:
            lines.append(f"{label}: {_format_value(new)}")
        else:
            lines.append(f"{label}: {_format_value(old)} → {_format_value(new)}")
    return lines


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(value) if isinstance(value, list) else str(value)) or "(empty)"

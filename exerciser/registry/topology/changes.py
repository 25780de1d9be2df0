"""The three-way merge that preserves an operator's edits, and the list of a sync's changes."""

from typing import Any, NamedTuple


class TopologyChange(NamedTuple):
    action: str
    kind: str
    name: str
    details: str = ""


def is_unedited(current: Any, synced_values: dict[str, Any], field: str) -> bool:
    """Return whether `current` is the last synced value of `field` or, if it was never synced, is empty."""
    return bool(current == synced_values[field]) if field in synced_values else not current


def apply_registry_values(row: object, synced_values: dict[str, Any], values: dict[str, Any]) -> list[str]:
    """Set each unedited field of `row` from `values`, and update `synced_values`. Describe each change."""
    descriptions = []
    for field, value in values.items():
        current = getattr(row, field)
        if current != value and is_unedited(current, synced_values, field):
            setattr(row, field, value)
            label = field.replace("_", " ")
            descriptions.append(
                f"{label}: {current} → {value or '(empty)'}" if current else f"{label}: {value}"
            )
    synced_values.update(values)
    return descriptions

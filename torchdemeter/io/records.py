"""The record of what was read, and of what was dropped or merged on the way."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

MAX_NOTE_ITEMS = 10_000


@dataclass
class Record:
    inputs: list[dict[str, str]] = field(default_factory=list)
    notes: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def joined(cls, *stored: Mapping[str, Any]) -> "Record":
        """A new record that goes on from these, which are as `as_json` gives them."""
        return cls(*([entry for each in stored for entry in each[part]] for part in ("inputs", "notes")))

    def read(self, name: str, role: str, sha256: str) -> None:
        self.inputs.append({"name": name, "role": role, "sha256": sha256})

    def note(self, what: str, items: Iterable[str], count: int | None = None) -> None:
        """Say in one sentence what happened to `items`, if there are any."""
        labels = [str(item) for item in items]
        if labels:
            self.notes.append({"what": what, "count": count or len(labels), "items": labels[:MAX_NOTE_ITEMS]})

    def as_json(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "notes": self.notes}


def some(labels: Iterable[str], most: int = 4) -> str:
    """Quote the first few labels, for a message."""
    labels = list(labels)
    shown = ", ".join(repr(str(label)[:40]) for label in labels[:most])
    return shown + (f" and {len(labels) - most:,} more" if len(labels) > most else "")

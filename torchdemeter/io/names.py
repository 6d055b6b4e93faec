"""Names, as people spell and list them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache


@lru_cache(4096)  # every row that may be a header is compared with the same aliases
def word(label: str) -> str:
    """A label without its case and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", label).casefold())


def plain(label: str) -> str:
    """What is left of a label after the slips of typing it again: its case, its letters' width, a last full stop."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def respelled(labels: Iterable[str]) -> list[str]:
    """The distinct labels that differ from another only by such a slip."""
    distinct = sorted(set(labels))
    uses = Counter(map(plain, distinct))
    return [label for label in distinct if uses[plain(label)] > 1]


def listed(names: object) -> list[str]:
    """A list, or a text that joins one by commas."""
    parts = names if isinstance(names, Iterable) and not isinstance(names, str) else str(names or "").split(",")
    return [name for part in parts if (name := str(part).strip())]


def one_or_many(names: str | Iterable[str]) -> list[str]:
    """A list, or one name, which may hold a comma."""
    return [names] if isinstance(names, str) else [str(name) for name in names]


def counted(count: int, noun: str, plural: str = "") -> str:
    """As in "1 gene" and "2,000 genes"."""
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def some_of(labels: Iterable[object], most: int = 5) -> str:
    """The first few labels, for a sentence."""
    names = [str(label) for label in labels]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")

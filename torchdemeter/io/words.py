"""Comparing names that people spell in different ways."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(4096)  # every row that may be a header is compared with the same aliases
def word(label: str) -> str:
    """A label without its case and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", label).casefold())

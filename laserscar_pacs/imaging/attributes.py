"""Read an attribute of a header that may be malformed. What cannot be read is missing."""

from collections.abc import MutableSequence
from functools import cache

from pydicom import Dataset
from pydicom.tag import BaseTag, Tag


def attribute_text(item: object, keyword: str) -> str:
    """Return an attribute's values in capitals, with spaces between them."""
    values = attribute_values(item, keyword)
    texts = [str(value) for value in values if isinstance(value, (str, int))]
    return " ".join(texts).strip(" \0").upper()


def attribute_values(item: object, keyword: str) -> list[object]:
    """Return an attribute's values, or a sequence's items. A missing attribute has none."""
    tag = _tag(keyword)
    # Most attributes are absent, and `Dataset` itself is slow to find that out.
    if not isinstance(item, Dataset) or tag not in item.keys():  # noqa: SIM118
        return []
    try:
        value = item[tag].value
    except Exception:  # noqa: BLE001 - pydicom parses on first use, and fails in many ways
        return []
    return list(value) if isinstance(value, MutableSequence) else [value]


@cache
def _tag(keyword: str) -> BaseTag:
    return Tag(keyword)

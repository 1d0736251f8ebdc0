"""Read an attribute of a header that may be malformed. What cannot be read is missing."""

from collections.abc import MutableSequence

from pydicom import Dataset
from pydicom.datadict import tag_for_keyword


def attribute_text(item: object, keyword: str) -> str:
    """Return an attribute's values in capitals, with spaces between them."""
    values = (value for value in attribute_values(item, keyword) if isinstance(value, str | int))
    return " ".join(map(str, values)).strip(" \0").upper()


def attribute_values(item: object, keyword: str) -> list[object]:
    """Return an attribute's values, or a sequence's items."""
    try:
        tag = tag_for_keyword(keyword)  # pydicom is slow to find that a keyword is absent
        value = item[tag].value if isinstance(item, Dataset) and tag and tag in item else None
    except Exception:  # noqa: BLE001 - pydicom parses on first use, and fails in many ways
        return []
    return list(value) if isinstance(value, MutableSequence) else [value]

"""The UIDs that the node makes, all under the UUID root, which needs no registration."""

import uuid

from pydicom.uid import UID

NAMESPACE = uuid.UUID("6f1d0c0e-52a4-4b8e-9d57-3c1b7a9e40d2")


def new_uid() -> UID:
    return UID(f"2.25.{uuid.uuid4().int}")


def derived_uid(*parts: str) -> UID:
    """Return a UID that is always the same for the same parts."""
    return UID(f"2.25.{uuid.uuid5(NAMESPACE, '/'.join(parts)).int}")

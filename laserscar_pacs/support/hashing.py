"""SHA-256 in hexadecimal: of files, of content, and keyed where the content names a patient."""

import hashlib
import hmac
from pathlib import Path
from typing import BinaryIO

FINGERPRINT_LENGTH = 16  # the hexadecimal digits of a SHA-256 by which a manifest names an image
SHORTEST_PREFIX = 6


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return sha256_of_open(file)


def sha256_of_open(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    # `file_digest` takes smaller pieces, and each costs the listener two changes of thread.
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()


def sha256_of(content: bytes | str) -> str:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()


def keyed_hash(key: bytes, content: bytes, length: int = 32) -> str:
    """Return the start of an HMAC, which nobody can compute or guess at without the key."""
    return hmac.digest(key, content, "sha256").hex()[:length]


def starts_hash(text: str, sha256: str) -> bool:
    """Return whether the text is the start of this hash, and long enough to name it."""
    return len(text) >= SHORTEST_PREFIX and sha256.startswith(text.lower())

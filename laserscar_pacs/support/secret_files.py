"""Read a token, key or password from the file that a setting names."""

from pathlib import Path

from laserscar_pacs.errors import SettingsError


def read_secret(file: Path, example: str = "") -> str:
    """Return the file's one line. Call it at each use, so that another program can renew it."""
    try:
        secret = file.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise SettingsError(f"cannot read {file}: {error.strerror}") from None
    if not (secret and secret.isascii() and secret.isprintable()):
        raise SettingsError(f"{file} should hold one line" + (example and f", such as: {example}"))
    return secret

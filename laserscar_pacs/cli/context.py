"""What commands take from their surroundings."""

import os
import pwd
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from laserscar_pacs.errors import InputError
from laserscar_pacs.support.progress_display import progress_paused

if TYPE_CHECKING:
    from laserscar_pacs.config import Settings
    from laserscar_pacs.jobs.node import Node

DEFAULT_CONFIG = Path("laserscar.toml")


def config_file(context: typer.Context) -> Path | None:
    given: Path | None = context.obj
    return given or (DEFAULT_CONFIG if DEFAULT_CONFIG.is_file() else None)


def settings_of(context: typer.Context) -> "Settings":
    from laserscar_pacs.config import load_settings
    from laserscar_pacs.support.logs import mute_libraries

    mute_libraries()
    return load_settings(config_file(context))


def node_of(context: typer.Context) -> "AbstractContextManager[Node]":
    from laserscar_pacs.jobs.node import open_node

    return open_node(settings_of(context))


def actor() -> str:
    """Return the user's name for the audit trail: the person behind `sudo`, if there is one."""
    try:
        return os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container's user may have no name
        return f"uid {os.getuid()}"


def confirm(question: str) -> None:
    """Ask the user, and end the command unless the answer is yes."""
    with progress_paused():
        typer.confirm(question, abort=True, err=True)


def require_existing(paths: Sequence[Path]) -> None:
    if missing := [str(path) for path in paths if not path.exists()]:
        raise InputError(f"no such file or folder: {', '.join(missing)}")


def image_files(paths: Sequence[Path]) -> list[Path]:
    """Return each file that is named, and the images in each folder."""
    require_existing(paths)
    files = [file for path in paths for file in (_images_in(path) if path.is_dir() else [path])]
    if not files:
        raise InputError(f"no DICOM file or picture in {', '.join(map(str, paths))}")
    return files


def _images_in(folder: Path) -> Iterator[Path]:
    """Yield all that a watched folder would not ignore, so that a doubtful file gets a row too."""
    from laserscar_pacs.jobs.sources.kinds import kind_of
    from laserscar_pacs.jobs.sources.listing import list_entries

    for entry in list_entries(folder):
        with suppress(OSError):  # its row says why it cannot be read
            if entry.ignored or kind_of(Path(entry.path)).is_harmless:
                continue
        yield Path(entry.path)

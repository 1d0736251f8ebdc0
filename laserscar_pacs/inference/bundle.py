"""Read and verify a model bundle: a manifest, one weights file a member, and a card."""

import hashlib
import json
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from pydantic import ValidationError

from laserscar_pacs.errors import BundleError
from laserscar_pacs.inference.manifest import FORMAT_VERSION, Manifest
from laserscar_pacs.rules.triage import Thresholds
from laserscar_pacs.support.hashing import file_sha256

MANIFEST_FILE = "manifest.json"
CARD_FILE = "MODEL_CARD.md"
FINGERPRINT_LENGTH = 16  # hexadecimal digits of a SHA-256

_DECIDES_VERDICTS = {"preprocessing", "members", "average", "calibration", "thresholds"}


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    hash: str  # SHA-256 of all that decides a verdict, the weights' own hashes included
    files: tuple[str, ...]  # relative to `path`

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def input_size(self) -> int:
        return self.manifest.preprocessing.input_size

    @property
    def thresholds(self) -> Thresholds:
        return self.manifest.thresholds


def shipped_bundle_path() -> Path:
    return Path(str(resources.files("laserscar_pacs") / "models")).resolve()


def fingerprint(content: bytes) -> str:
    """How a manifest names a training image: by its file, and by its crop."""
    return hashlib.sha256(content).hexdigest()[:FINGERPRINT_LENGTH]


def read_bundle(path: Path) -> Bundle:
    if not path.exists():
        raise BundleError(f"model bundle {path} does not exist")
    if not path.is_dir():
        raise BundleError(f"model bundle {path} is a file; give the folder with {MANIFEST_FILE}")
    try:
        manifest = _read_manifest(path)
        for member in manifest.members:
            if file_sha256(path / member.file) != member.sha256:
                raise BundleError(
                    f"model bundle {path} is damaged: {member.file} does not match its hash"
                )
    except OSError as error:
        name = Path(error.filename or path).name
        raise BundleError(f"model bundle {path}: cannot read {name}: {error.strerror}") from error
    content = json.dumps(manifest.model_dump(include=_DECIDES_VERDICTS), sort_keys=True)
    card = [CARD_FILE] if (path / CARD_FILE).is_file() else []
    files = (MANIFEST_FILE, *(member.file for member in manifest.members), *card)
    return Bundle(path, manifest, hashlib.sha256(content.encode()).hexdigest(), files)


def _read_manifest(path: Path) -> Manifest:
    damaged = f"model bundle {path} is damaged: {MANIFEST_FILE}"
    try:
        content = json.loads((path / MANIFEST_FILE).read_bytes())
    except ValueError as error:
        raise BundleError(f"{damaged} is not JSON ({error})") from error
    if not isinstance(content, dict) or "format_version" not in content:
        raise BundleError(f"{damaged} names no format_version")
    if content["format_version"] != FORMAT_VERSION:
        raise BundleError(
            f"model bundle {path} has format version {content['format_version']!r}, "
            f"and this release reads version {FORMAT_VERSION}"
        )
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise BundleError(f"{damaged}: {where}: {first['msg']}") from error


def write_manifest(path: Path, manifest: Manifest) -> Bundle:
    """The last step of making a bundle: until the manifest is whole, the folder is not one."""
    partial = path / f"{MANIFEST_FILE}.partial"
    partial.write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
    partial.replace(path / MANIFEST_FILE)
    return read_bundle(path)

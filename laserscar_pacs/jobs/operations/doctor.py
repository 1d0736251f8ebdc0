"""Check that a node can do its work, and say how to repair what cannot. Nothing is changed."""

import os
import shutil
import sqlite3
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from laserscar_pacs.config import (
    AdtSettings,
    DestinationTls,
    ListenerSettings,
    ListenerTls,
    WebSettings,
)
from laserscar_pacs.db.database import NEWER_SQLITE, SQLITE_FILE, has_wal_reset_fault
from laserscar_pacs.db.schema import migrate
from laserscar_pacs.destinations.sender import sender_for
from laserscar_pacs.errors import LaserscarError, StorageError
from laserscar_pacs.imaging.decoding.syntaxes import missing_decoders
from laserscar_pacs.jobs.node import Node, runs_here
from laserscar_pacs.jobs.operations.limits import advice_on_limits
from laserscar_pacs.jobs.operations.reconciliation import advice_on_reconciling, try_archive
from laserscar_pacs.jobs.prepare import bundle_to_serve
from laserscar_pacs.net import tls
from laserscar_pacs.net.bind import bind
from laserscar_pacs.net.spool import has_room

RENEW_CERTIFICATES_WITHIN = timedelta(days=14)


@dataclass(frozen=True)
class Check:
    """The result of one of `doctor`'s checks."""

    name: str
    passed: bool
    detail: str
    fix: str | None = None  # on one that passed, it is a warning


def examine(node: Node) -> Iterator[Check]:
    settings = node.settings
    yield _run(
        "folder",
        partial(_folder, settings.data_dir),
        "Set data_dir to a folder that this user owns, with mode 700.",
    )
    yield _run(
        "free space",
        partial(_free_space, settings.data_dir),
        "Free some space on the disk of data_dir.",
    )
    yield _run(
        "database",
        partial(_database, node),
        "Do what the message above says. Otherwise, check that the database server is running and "
        "that database_url is right.",
    )
    if node.database.file and has_wal_reset_fault(sqlite3.sqlite_version_info):
        detail = f"{sqlite3.sqlite_version} has a very rare fault that can corrupt a database"
        yield Check(
            "SQLite", True, detail, f"Keep regular backups. To remove this risk, {NEWER_SQLITE}."
        )
    yield _run(
        "model",
        partial(_model, node),
        "Set worker.model to a model that is not damaged. Also check triage.absent_below and "
        "triage.present_from.",
    )
    yield from _fields(node)
    for name, detail, fix in advice_on_limits(node):
        yield Check(name, True, detail, fix)
    yield _run(
        "device",
        partial(_device, node),
        'Set worker.device = "cpu", or install a CUDA driver and a CUDA build of PyTorch.',
    )
    yield _run("decoders", _decoders, "Reinstall laserscar-pacs with its dependencies.")
    renew = (
        "Set the paths of a valid PEM certificate and its key. This user must be able to read "
        "both files."
    )
    servers: dict[str, ListenerSettings | WebSettings | AdtSettings] = {
        "listener": settings.listener,
        "web": settings.web,
        **({"adt": settings.adt} if settings.adt else {}),
    }
    for name, server in servers.items():
        free = f"Stop the program that uses this port, or change {name}.host or {name}.port."
        process = "listener" if name == "adt" else name
        yield _run(name, partial(_port, node, process, server.host, server.port), free)
        if server.tls:
            yield _run(f"{name} certificate", partial(_listener_tls, server.tls), renew)
    for folder in settings.folders:
        mount = "Mount the folder, and allow this user to read it."
        yield _run(f"watched folder {folder.name}", partial(_watched, folder.path), mount)
    if settings.report.font:
        yield _run(
            "font",
            partial(_font, settings.report.font),
            "Set report.font to a TrueType (.ttf) file.",
        )
    if not settings.destinations:
        yield Check(
            "destinations",
            True,
            "no destination is set, so the node stores its reports and does not send them",
        )
    for destination in settings.destinations:
        if destination.tls:
            check = partial(_destination_tls, destination.tls)
            yield _run(f"certificates for {destination.name}", check, renew)
        if destination.oauth and destination.oauth.tls:
            check = partial(_destination_tls, destination.oauth.tls)
            yield _run(f"certificates for {destination.name}'s token service", check, renew)
        sender = sender_for(destination, settings.listener.ae_title)
        yield _run(f"destination {destination.name}", sender.check, sender.advice())
    if settings.reconciliation.enabled:
        allow = (
            "In the PACS, allow the node to query and retrieve. Also check the [reconciliation] "
            "settings."
        )
        yield _run("reconciliation", partial(try_archive, node), allow)
    elif advice := advice_on_reconciling(node):
        yield Check("reconciliation", True, *advice)


def _run(name: str, check: Callable[[], str], fix: str) -> Check:
    try:
        return Check(name, True, check())
    except (LaserscarError, OSError) as error:
        return Check(name, False, str(error), fix)


def _nearest_existing(folder: Path) -> Path:
    return next(each for each in (folder, *folder.parents) if each.exists())


def _folder(folder: Path) -> str:
    existing = _nearest_existing(folder)
    for each in (existing, *(folder / name for name in ("images", "incoming", "models"))):
        if each.exists() and not (each.is_dir() and os.access(each, os.R_OK | os.W_OK | os.X_OK)):
            raise StorageError(f"{each} is not a folder that this user can write to")
    for each in (folder / "images", folder / "incoming", folder / SQLITE_FILE):
        if each.exists() and each.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise StorageError(
                f"other users have access to {each}. Remove it with: chmod go= {each}"
            )
    return str(folder) if existing == folder else f"{folder} will be created"


def _watched(folder: Path) -> str:
    with os.scandir(folder) as entries:
        doubt = "" if any(entries) else ", but it is empty: check that its share is mounted"
    return f"{folder} can be read{doubt}"


def _free_space(folder: Path) -> str:
    existing = _nearest_existing(folder)
    free = f"{shutil.disk_usage(existing).free / 1e9:.1f} GB free"
    if not has_room(existing):
        raise StorageError(f"{free}, so images are refused")
    return free


def _database(node: Node) -> str:
    if migrate.stored_revision(node.database) is None:
        return f"{node.database.name} will be set up at the first start"
    migrate.require_current(node.database)
    return f"{node.database.name}, schema {migrate.REVISION}"


def _model(node: Node) -> str:
    bundle = bundle_to_serve(node)
    node.settings.triage.override(bundle.thresholds)
    return f"{bundle.name} ({bundle.hash[:12]})"


def _fields(node: Node) -> Iterator[Check]:
    """Warn of a model to which the rules on fields cannot be applied."""
    try:
        bundle = bundle_to_serve(node)
    except LaserscarError:  # the check of the model has said why
        return
    if bundle.manifest.gate.tells_fields:
        yield Check(
            "fields", True, "the model recognises which field of the retina each photograph shows"
        )
    else:
        detail = (
            f"{bundle.name} cannot tell fields apart, so an eye can be cleared without its macula, "
            "and a widefield picture is recognised only by its header"
        )
        yield Check(
            "fields", True, detail, "Add this ability to the model with `laserscar models regate`."
        )


def _device(node: Node) -> str:
    from laserscar_pacs.model.devices import choose_device
    from laserscar_pacs.model.ensemble import Ensemble

    device = choose_device(node.settings.worker.device)
    try:
        bundle = bundle_to_serve(node)
    except LaserscarError:
        return f"{device} was not tested, because the model cannot be loaded"
    ensemble = Ensemble(bundle, node.settings.worker)
    ensemble.try_out()
    if ensemble.degraded:
        raise LaserscarError(ensemble.degraded)
    return f"scored a test picture with {ensemble.backend}"


def _decoders() -> str:
    if missing := missing_decoders():
        raise LaserscarError(" ".join(missing))
    return "all are installed"


def _port(node: Node, process: str, host: str, port: int) -> str:
    try:
        bind(host, port).close()
    except LaserscarError:
        if not runs_here(node, process):
            raise
        return f"this node is running, on {host} port {port}"
    return f"{host} port {port} is free"


def _font(file: Path) -> str:
    from laserscar_pacs.dicom.objects.pdf import load_font

    load_font(file)
    return str(file)


def _listener_tls(settings: ListenerTls) -> str:
    tls.server_context(settings)
    return _still_valid(settings.certificate)


def _destination_tls(settings: DestinationTls) -> str:
    tls.client_context(settings)
    return _still_valid(settings.certificate) if settings.certificate else "readable"


def _still_valid(certificate: Path) -> str:
    expiry = tls.certificate_expiry(certificate)
    if expiry < datetime.now(UTC) + RENEW_CERTIFICATES_WITHIN:
        raise LaserscarError(f"{certificate} is valid only until {expiry:%Y-%m-%d}")
    return f"valid until {expiry:%Y-%m-%d}"

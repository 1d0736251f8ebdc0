"""The cameras' names. Receipts and standing images hold a copy, so every view has the same one."""

from dataclasses import asdict

from sqlalchemy import bindparam, select

from laserscar_pacs.config import Settings
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.schema.camera_tables import CameraSourceRow, camera_sources
from laserscar_pacs.db.tables import receipts, standing_images
from laserscar_pacs.db.work import backfills
from laserscar_pacs.rules.cameras import CameraSource, name_cameras
from laserscar_pacs.rules.header import Camera, Header

_own = camera_sources.c
_PARTS = ("calling_ae", "maker", "model", "serial_number", "station")
_NAME = select(_own.name).where(*(_own[part] == bindparam(part) for part in _PARTS))
_RENAMING = "renaming cameras"


def hold_names(tx: Transaction) -> None:
    """Make a renaming wait for this transaction, whose new rows it could not see.

    Call it before writing a receipt or a standing image, or each might wait for the other.
    """
    tx.share_name(_RENAMING)


def name_for(tx: Transaction, settings: Settings, header: Header, calling_ae: str) -> str:
    """Return the name of an object's camera. A new source is added."""
    parts = asdict(header.camera) | {"calling_ae": calling_ae}
    if tx.scalar(_NAME, **parts) is None:
        tx.lock_name("cameras")
        is_fetched = bool(backfills.unfinished(tx, header.study.study_instance_uid))
        tx.insert_if_new(camera_sources, **parts, is_archive=is_fetched, name="")
        apply_names(tx, settings)
    hold_names(tx)  # no sooner, since a new source may rename others
    return str(tx.scalar(_NAME, **parts))


def apply_names(tx: Transaction, settings: Settings) -> None:
    """Give every source, and its stored images, the name that these settings call for."""
    tx.lock_name("cameras")
    rows = tx.rows(CameraSourceRow, select(camera_sources).order_by(_own.id))
    archives = {each.ae_title for each in settings.destinations}
    sources = [
        CameraSource(
            Camera(row.maker, row.model, row.serial_number, row.station),
            row.calling_ae,
            row.is_archive or row.calling_ae in archives,
        )
        for row in rows
    ]
    names = name_cameras(sources, [(each.name, each.wanted) for each in settings.cameras])
    for row, source, name in zip(rows, sources, names, strict=True):
        if (row.name, row.is_archive) != (name, source.is_archive):
            its_row = camera_sources.update().filter_by(id=row.id)
            tx.execute(its_row.values(name=name, is_archive=source.is_archive))
        if row.name not in ("", name):  # a new source has no name, and no receipts
            tx.lock_name(_RENAMING)
            its_images = select(receipts.c.object_id).filter_by(
                calling_ae=row.calling_ae,
                camera_maker=row.maker,
                camera_model=row.model,
                camera_serial_number=row.serial_number,
                station=row.station,
            )
            for table in (receipts, standing_images):
                its_rows = table.update().where(table.c.object_id.in_(its_images.correlate(None)))
                tx.execute(its_rows.values(camera=name))


def names_containing(tx: Transaction, text: str) -> list[str]:
    """Return the cameras whose names have this text, in either case."""
    return tx.scalars(
        select(_own.name).where(_own.name.icontains(text, autoescape=True)).distinct()
    )


def own_sources(tx: Transaction) -> dict[str, list[CameraSourceRow]]:
    """Return each camera's sources by its name. An archive is one only where no other is."""
    found: dict[str, list[CameraSourceRow]] = {}
    for row in tx.rows(CameraSourceRow, select(camera_sources).order_by(_own.is_archive, _own.id)):
        earlier = found.setdefault(row.name, [])
        if not earlier or earlier[0].is_archive == row.is_archive:
            earlier.append(row)
    return found

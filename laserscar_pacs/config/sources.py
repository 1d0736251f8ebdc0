"""The [[folders]] and [adt] sections: what comes in besides DICOM associations."""

from typing import Annotated

from pydantic import AfterValidator, Field

from laserscar_pacs.config.fields import Location, Port, Seconds, Section
from laserscar_pacs.config.servers import ListenerTls, Server
from laserscar_pacs.support.dates import DateOrder
from laserscar_pacs.support.path_patterns import check_pattern


class Folder(Section):
    """A watched folder, and how the node reads its files.

    Write one table for each network share. See docs/administrator/folders.md.
    """

    path: Location
    """The folder. The node never changes or deletes anything in it."""
    name: str = Field("folder", pattern=r"^\w[\w .-]{0,63}$")
    """The name that stands for the camera. The node keeps its record of the files under this name.
    """
    pattern: Annotated[str, AfterValidator(check_pattern)] | None = None
    """How to read the patient, the date and the side from a picture's path, such as
    `"{patient}/{date}_{side}*"`. The node matches it, in any letter case, against the path below
    the folder without the suffix. A pattern without a `/` is matched against the file's name alone.
    `{patient}` and `{date}` are required. `{side}`, `{accession}`, `{family}`, `{given}` and
    `{birth_date}` are optional, and `*` matches any text within one name. Without `{side}`, the
    side is unknown. Without a pattern, the node takes only DICOM files.
    """
    date_order: DateOrder | None = None
    """`"dmy"`, `"mdy"` or `"ymd"`. The node needs it for a date such as 03-04-2026, and for a year
    of two digits. It reads 2026-03-01, 20260301 and 1-Mar-2026 without it.
    """
    issuer: str = ""
    """The issuer of the patient IDs in the paths. If it is empty, `triage.default_issuer` applies.
    """
    ignore: tuple[str, ...] = ()
    """The names of harmless files and subfolders, in any letter case, such as `["*.dat",
    "thumbnails"]`. The node already ignores text files such as XML and JSON, PDF and office
    documents, databases, shortcuts, `Thumbs.db`, `DICOMDIR`, hidden folders, recycle bins, and
    links to something in the same watched folder.
    """
    interval_seconds: Seconds = 5
    """How often the node lists the subfolders that have changed. To notice an overwritten file, it
    also looks at every file: each time for up to 2,000 files, and about every 50 seconds for
    20,000.
    """
    settle_seconds: float = Field(10, ge=0, le=86400)
    """The node reads a file when the file has not changed for this long."""


class AdtSettings(Server):
    """The server that takes patient merges from an HL7 feed.

    The server is off unless this table is there. See docs/administrator/hl7.md#take-patient-merges.
    """

    port: Port = 2575
    """The MLLP port."""
    allowed_senders: tuple[str, ...] = Field(min_length=1)
    """The sending applications (MSH-3) whose messages the node accepts. `["*"]` accepts every
    sender.
    """
    assigning_authority: str = ""
    """The assigning authority of the IDs in images that name no issuer. If it is empty, the node
    takes `triage.default_issuer`, or else the only authority in the message.
    """
    identifier_type: str = "MR"
    """The type of the IDs in your images. One authority can have several series of numbers, so
    `4711^^^HOSP^PI` need not be the patient whose images say `4711`. If a message does not have
    this type, the node takes the first that it finds of `MR`, `MRN`, no type, `PI` and `PT`. An ID
    of any other type never moves a study by itself. If the node has a fitting patient under such an
    ID, the merge waits for a person.
    """
    tls: ListenerTls | None = None
    """Turns TLS on."""

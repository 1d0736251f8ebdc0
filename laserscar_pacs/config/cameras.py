"""The [[cameras]] section: a site's own names for its cameras."""

from typing import Self

from pydantic import ConfigDict, Field, model_validator

from laserscar_pacs.config.fields import Section


class NamedCamera(Section):
    """A name for the camera whose photographs have all of the values that are given.

    Without an entry, a camera's name is its maker, its model, and its serial number or else its
    station, such as `Topcon NW400 881`. A later camera with the same name adds its station and its
    caller: `Topcon NW400 881 (ROOM2, CAM2)`. A photograph that comes through an archive counts for
    the camera that took it, if only one camera has that header. An archive is a caller that is also
    a destination, or that the node first met by fetching from it.

    Give at least one value besides `name`. Letter case does not matter, and the first entry that
    fits counts. Several entries can share a name, which helps when a camera's AE title or station
    has changed. Stored photographs take the new name when the node next starts.
    """

    model_config = ConfigDict(str_strip_whitespace=True)

    name: str = Field(min_length=1, max_length=64, pattern=r"^\P{Cc}+$")
    """The name on the retake pages, and in statistics, site reports, exports and views, such as
    `"Room 1"`. It may have 64 characters.
    """
    calling_ae: str | None = None
    """The sender: an AE title, the name of a watched folder, or the name of a token."""
    station: str | None = None
    """The Station Name in the header."""
    serial_number: str | None = None
    """The Device Serial Number in the header."""
    model: str | None = None
    """The Manufacturer's Model Name in the header."""
    maker: str | None = None
    """The Manufacturer in the header."""

    @property
    def wanted(self) -> dict[str, str]:
        return self.model_dump(exclude={"name"}, exclude_none=True)

    @model_validator(mode="after")
    def _says_which_camera(self) -> Self:
        if not self.wanted:
            raise ValueError("give its calling_ae, station, serial_number, model or maker")
        return self

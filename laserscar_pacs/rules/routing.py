"""Which destination gets what. Pure functions."""

from collections.abc import Collection, Mapping
from typing import Protocol

from laserscar_pacs.rules.triage import EyeVerdict, Pathway, Side


class Filter(Protocol):
    """What a destination's settings ask for."""

    @property
    def content(self) -> Collection[str]: ...
    @property
    def pathways(self) -> Collection[Pathway]: ...
    @property
    def eye_verdicts(self) -> Collection[EyeVerdict]: ...


def takes_results(destination: Filter, pathway: Pathway | None, has_earlier: bool) -> bool:
    """Whoever holds an earlier result gets its revision, whatever the pathway is now."""
    return has_earlier or pathway in destination.pathways


def sides_to_forward(
    destination: Filter, pathway: Pathway | None, eyes: Mapping[Side, EyeVerdict]
) -> set[Side]:
    if "photographs" not in destination.content or pathway not in destination.pathways:
        return set()
    # A doubtful photograph of unknown side may be of either eye.
    if eyes.get(Side.UNKNOWN) is EyeVerdict.UNDETERMINED:
        eyes = {
            side: EyeVerdict.UNDETERMINED if verdict is EyeVerdict.ABSENT else verdict
            for side, verdict in eyes.items()
        }
    return {side for side, verdict in eyes.items() if verdict in destination.eye_verdicts}

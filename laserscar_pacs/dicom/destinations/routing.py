"""Which destination gets what. Pure functions."""

from collections.abc import Mapping

from laserscar_pacs.config import Destination
from laserscar_pacs.rules.triage import EyeVerdict, Pathway, Side


def takes_results(destination: Destination, pathway: Pathway | None, has_earlier: bool) -> bool:
    """Whoever holds an earlier result gets its revision, whatever the pathway is now."""
    return has_earlier or pathway in destination.pathways


def sides_to_forward(
    destination: Destination, pathway: Pathway | None, eyes: Mapping[Side, EyeVerdict]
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

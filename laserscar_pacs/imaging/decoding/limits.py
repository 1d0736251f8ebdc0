"""How large an image may be. Each limit is well above what a fundus camera sends."""

from laserscar_pacs.rules.triage import Defect, DefectKind

MAX_FRAME_PIXELS = 100_000_000
MAX_FRAMES = 64
MAX_TOTAL_PIXELS = 400_000_000
MAX_FILE_BYTES = 1024**3


class UnreadableError(Exception):
    """Bad content, in our own words. It never leaves `imaging`: it becomes its `defect`."""

    def __init__(self, reason: str, kind: DefectKind = DefectKind.UNDECODABLE) -> None:
        super().__init__(reason)
        self.defect = Defect(kind, reason)


class CutShortError(UnreadableError):
    def __init__(self) -> None:
        super().__init__("the image data is cut short", DefectKind.DAMAGED)


def check_limits(width: int, height: int, frames: int = 1) -> None:
    """Call with the claimed size, before anything is allocated for it."""
    if min(width, height, frames) < 1:
        raise UnreadableError("the image has no pixels")
    if width * height > MAX_FRAME_PIXELS:
        limit = f"{MAX_FRAME_PIXELS // 10**6} megapixels a frame"
    elif frames > MAX_FRAMES:
        limit = f"{MAX_FRAMES} frames"
    elif width * height * frames > MAX_TOTAL_PIXELS:
        limit = f"{MAX_TOTAL_PIXELS // 10**6} megapixels in all frames"
    else:
        return
    raise UnreadableError(f"the image exceeds the limit of {limit}")

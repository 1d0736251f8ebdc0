"""pydicom and Pillow quote the values that they dislike, and those may be patient data."""

import logging
import re
import warnings

LIBRARIES = re.compile(r"(pydicom|PIL|openjpeg|laserscar_pacs\.imaging)\b")


def silence_libraries() -> None:
    """Silence the decoders' warnings and logs.

    For the whole process, since `catch_warnings` is not safe among the listener's threads.
    """
    if not warnings.filters or warnings.filters[0][3] != LIBRARIES:
        warnings.filterwarnings("ignore", module=LIBRARIES.pattern)
    for name in ("pydicom", "PIL", "openjpeg"):
        logger = logging.getLogger(name)
        if logger.level <= logging.CRITICAL:
            logger.setLevel(logging.CRITICAL + 1)

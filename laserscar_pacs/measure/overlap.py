"""Which images a model was trained on: the same file, the same pixels, or a copy by its sketch."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from laserscar_pacs.imaging.sketch import MOST_BITS_APART, SKETCH_LENGTH
from laserscar_pacs.support.progress import track

Key = TypeVar("Key", bound=Hashable)

PAIRS_AT_ONCE = 2**16  # few enough to stay in the processor's cache
ROWS_AT_ONCE = 2**10


def overlapping(marks: Mapping[Key, Collection[str]], known: Collection[str]) -> set[Key]:
    """Return the keys that have a known image, or a copy. Marks are fingerprints and sketches."""
    every = {mark for its in marks.values() for mark in its if len(mark) == SKETCH_LENGTH}
    copies = {sketch for sketch, _ in copy_pairs(every, known)}
    known = copies.union(known)
    return {key for key, its in marks.items() if not known.isdisjoint(its)}


def _sketches(marks: Iterable[str]) -> list[str]:
    return [mark for mark in marks if len(mark) == SKETCH_LENGTH]


def copy_pairs(marks: Iterable[str], known_marks: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each sketch with each known one that is close, as it is or mirrored either way."""
    sketches, known = _sketches(marks), _sketches(known_marks)
    ours, theirs = _by_parity(sketches), _by_parity(known)
    for first in track(range(0, len(sketches) if known else 0, ROWS_AT_ONCE), "Looking for copies"):
        rows, columns = _may_be_close(ours[:, first : first + ROWS_AT_ONCE], theirs)
        rows += first
        same, across, down, both = np.bitwise_count(ours[:, rows] ^ theirs[:, columns]).astype(int)
        apart = same + np.minimum(
            both + np.minimum(across + down, 128 - across - down),
            128 - both - np.abs(across - down),
        )
        for place in np.flatnonzero(apart <= MOST_BITS_APART):
            yield sketches[rows[place]], known[columns[place]]


def _may_be_close(
    ours: NDArray[np.uint64], theirs: NDArray[np.uint64]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the rows and columns of the few pairs that two of the four words do not rule out.

    Mirroring leaves the even word as it is, and turns either all or none of an odd word's bits.
    """
    width = theirs.shape[1]
    step, places = 1 + PAIRS_AT_ONCE // width, []
    for start in range(0, ours.shape[1], step):
        even, odd = (
            np.bitwise_count(ours[word, start : start + step, None] ^ theirs[word]).view(np.int8)
            for word in (0, 3)
        )
        is_near = even - np.abs(odd - 32) <= MOST_BITS_APART - 32
        places.append(start * width + np.flatnonzero(is_near))
    return np.divmod(np.concatenate(places), width)


def _by_parity(sketches: list[str]) -> NDArray[np.uint64]:
    """Return each sketch as four words: even frequencies, and those odd across, down or both."""
    rows = np.frombuffer(bytes.fromhex("".join(sketches)), np.uint8).reshape(-1, 8, 2, 2)
    left, right = rows[..., 0], rows[..., 1]
    # A sketch's 16 rows and 16 columns begin with an odd frequency. A row's even ones fill a byte.
    columns = (left & 0x55) | (right & 0x55) << 1, (left & 0xAA) | (right & 0xAA) >> 1
    words = np.ascontiguousarray([each[:, :, row] for row in (1, 0) for each in columns])
    return words.view(np.uint64).reshape(4, -1)

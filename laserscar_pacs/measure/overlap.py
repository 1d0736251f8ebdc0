"""Which images a model was trained on: the same file, the same pixels, or a copy by its sketch."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from laserscar_pacs.imaging.sketch import MOST_BITS_APART, SKETCH_LENGTH

Key = TypeVar("Key", bound=Hashable)

PAIRS_AT_ONCE = 2**16  # few enough to stay in the processor's cache


def overlapping(marks: Mapping[Key, Collection[str]], known: Collection[str]) -> set[Key]:
    """Return the keys that have a known image, or a copy. Marks are fingerprints and sketches."""
    known = set(known)
    found = {key for key, its in marks.items() if not known.isdisjoint(its)}
    rest = {mark for key, its in marks.items() if key not in found for mark in its}
    copies = {sketch for sketch, _ in copy_pairs(rest, known)}
    return found | {key for key, its in marks.items() if not copies.isdisjoint(its)}


def _sketches(marks: Iterable[str]) -> list[str]:
    return [mark for mark in marks if len(mark) == SKETCH_LENGTH]


def copy_pairs(marks: Iterable[str], known_marks: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each sketch with each known one that is close, as it is or mirrored either way."""
    sketches, known = _sketches(marks), _sketches(known_marks)
    ours, theirs = _by_parity(sketches)[:, :, None], _by_parity(known)[:, None]
    step = 1 + PAIRS_AT_ONCE // (len(known) + 1)
    for start in range(0, len(sketches) if known else 0, step):
        even, *odd = (
            np.bitwise_count(a[start : start + step] ^ b) for a, b in zip(ours, theirs, strict=True)
        )
        # Mirroring turns every bit of two of the odd words, so this bound rules out most pairs.
        least = even + sum(32 - np.abs(each.view(np.int8) - 32).view(np.uint8) for each in odd)
        near = np.flatnonzero(least <= MOST_BITS_APART)
        same, across, down, both = (each.flat[near].astype(int) for each in (even, *odd))
        apart = same + np.minimum(
            both + np.minimum(across + down, 128 - across - down),
            128 - both - np.abs(across - down),
        )
        for place in near[apart <= MOST_BITS_APART]:
            yield sketches[start + place // len(known)], known[place % len(known)]


def _by_parity(sketches: list[str]) -> NDArray[np.uint64]:
    """Return each sketch as four words: even frequencies, and those odd across, down or both."""
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(sketches)), np.uint8))
    # A sketch's 16 rows and 16 columns begin with an odd frequency.
    words = bits.reshape(-1, 8, 2, 8, 2)[:, :, ::-1, :, ::-1].transpose(2, 4, 0, 1, 3)
    return np.packbits(words).view(np.uint64).reshape(4, -1)

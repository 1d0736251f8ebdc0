"""Divide examples by patient, and refuse a division that would flatter the model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from laserscar_pacs.errors import InputError
from laserscar_pacs.measure.overlap import copy_pairs
from laserscar_pacs.support.sheets.reader import refuse
from laserscar_training.data.examples import Example

MIN_OF_EACH_CLASS = 5
IDENTICAL, NEAR_COPY = "an identical image", "a near copy of an image"


def patient_groups(examples: Sequence[Example]) -> list[list[int]]:
    """Group the indices that stay together: a patient's, a study's, copies of a picture."""
    linked = DisjointSet(range(len(examples)))
    for one, other, _ in _links(examples):
        linked.merge(one, other)
    return sorted(sorted(group) for group in linked.subsets())


def deal(examples: Sequence[Example], shares: Sequence[float], seed: int) -> list[list[Example]]:
    """Split into parts of about the given shares, each with its share of every source and class."""
    groups = patient_groups(examples)
    np.random.default_rng(seed).shuffle(groups)
    kinds: dict[tuple[bool, bool, str], list[list[int]]] = defaultdict(list)
    for group in sorted(groups, key=len, reverse=True):
        label = max((examples[index].label for index in group), key=lambda label: label.laser)
        kinds[label.laser, label.by_model, label.source].append(group)

    part_of: dict[int, int] = {}
    held = {laser: np.zeros(len(shares)) for laser in (False, True)}
    for kind in sorted(kinds):
        counts = held[kind[0]]
        for group in kinds[kind]:
            part = int(np.argmin((counts + len(group) / 2) / shares))
            counts[part] += len(group)
            part_of |= dict.fromkeys(group, part)
    return [
        [example for index, example in enumerate(examples) if part_of[index] == part]
        for part in range(len(shares))
    ]


def deal_folds(examples: Sequence[Example], folds: int, seed: int) -> list[list[Example]]:
    """Split into folds by patient.

    Each fold's images are judged by a rule from the others, so those need both classes.
    """
    dealt = deal(examples, [1] * folds, seed)
    for laser, kind in ((True, "lasered"), (False, "other")):
        if sum(any(e.label.laser == laser for e in fold) for fold in dealt) < 2:
            raise InputError(
                f"the {kind} images all come from one patient, which is too few; "
                "near copies of a photograph count as one patient"
            )
    return dealt


def split_once(
    examples: Sequence[Example], validation_share: float, test_share: float, seed: int
) -> dict[str, list[Example]]:
    """Train, validation and perhaps test: as the labels say, or else dealt by patient."""
    shares = {"train": 1 - validation_share - test_share, "validation": validation_share}
    parts = named_parts(examples)
    if not parts:
        shares |= {"test": test_share} if test_share else {}
        parts = dict(zip(shares, deal(examples, list(shares.values()), seed), strict=True))
    elif "validation" not in parts:
        both = deal(parts.get("train", []), list(shares.values()), seed)
        parts["train"], parts["validation"] = both
    return {"train": []} | parts


def named_parts(examples: Sequence[Example]) -> dict[str, list[Example]]:
    """Return the split that the labels file gives; empty if it gives none."""
    if not any(example.label.split for example in examples):
        return {}
    refuse(
        "give every row a split, or none",
        [f"row {e.label.row}: no split" for e in examples if not e.label.split],
    )
    parts = defaultdict(list)
    for example in examples:
        parts[example.label.split].append(example)
    _refuse_leaks(examples)
    return dict(parts)


def has_both_classes(examples: Sequence[Example]) -> bool:
    return min(_class_sizes(examples)) >= MIN_OF_EACH_CLASS


def require_both_classes(examples: Sequence[Example], what: str, hints: Sequence[str] = ()) -> None:
    if not has_both_classes(examples):
        lasered, others = _class_sizes(examples)
        problem = (
            f"{what} has too few images: {lasered} lasered and {others} others. At least "
            f"{MIN_OF_EACH_CLASS} different images of each are needed."
        )
        raise InputError(" ".join([problem, *hints]))


def refuse_contradictions(examples: Sequence[Example]) -> None:
    first_with: dict[str, Example] = {}
    problems = []
    for example in (example for example in examples if example.label.laser_known):
        first = first_with.setdefault(example.pixel_fingerprint, example)
        if first.label.laser != example.label.laser:
            problems.append(f"{_cite(first)} and {_cite(example)}")
    refuse("identical images have opposite labels", problems)


def _refuse_leaks(examples: Sequence[Example]) -> None:
    problems: dict[str | tuple[int, int], str] = {}
    for one, other, what in _links(examples):
        first, second = examples[one], examples[other]
        if first.label.split != second.label.split:
            problems.setdefault(
                (one, other) if what in (IDENTICAL, NEAR_COPY) else what,
                f"{what} is in {first.label.split} as {_cite(first)} "
                f"and in {second.label.split} as {_cite(second)}",
            )
    refuse("the splits are not independent", list(problems.values()))


def _links(examples: Sequence[Example]) -> Iterator[tuple[int, int, str]]:
    """Yield pairs of indices that must stay together, each with what the two have in common."""
    first_with: dict[str, int] = {}
    for index, example in enumerate(examples):
        for tie, what in _ties(example).items():
            if tie and first_with.setdefault(tie, index) != index:
                yield first_with[tie], index, what
    sketches = {example.sketch for example in examples}
    for sketch, copy in copy_pairs(sketches, sketches):
        if first_with[sketch] < first_with[copy]:
            yield first_with[sketch], first_with[copy], NEAR_COPY


def _class_sizes(examples: Sequence[Example]) -> tuple[int, int]:
    lasered = {e.pixel_fingerprint for e in examples if e.label.laser}
    others = {e.pixel_fingerprint for e in examples if not e.label.laser}
    return len(lasered), len(others)


def _ties(example: Example) -> dict[str, str]:
    """Return each mark that ties an example to others, with its name for a message."""
    label = example.label
    person = f"patient {label.patient!r}" if label.patient else ""
    person = person or (f"study {label.study!r}" if label.study else "")
    return {example.pixel_fingerprint: IDENTICAL, example.sketch: NEAR_COPY, person: person}


def _cite(example: Example) -> str:
    return f"{example.label.name!r} (row {example.label.row})"

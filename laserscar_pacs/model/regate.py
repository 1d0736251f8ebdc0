"""Give a bundle's gate the heads that tell fields, without training and without PyTorch."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from laserscar_pacs.errors import InputError
from laserscar_pacs.model.bundle import CARD_FILE, Bundle, read_file, write_manifest
from laserscar_pacs.model.manifest import (
    COVERAGE_FILE,
    GATE_FILE,
    GATE_GRAPH,
    MAX_NAME_LENGTH,
    GateFile,
)

SUFFIX = "-fields"
CARD_NOTE = """\
> This bundle has the members, calibration and thresholds of the model {old} that is described
> below. Its gate has the heads of {source} that tell fields, and {rest}.
> The figures below were measured without those heads.

"""


def has_trunk_of(weights: bytes, source: Bundle) -> bool:
    """Return whether a gate's weights hold that bundle's trunk, whose descriptions heads read."""
    ours, theirs = map(safetensors.numpy.load, (weights, source.read(GATE_FILE)))
    # Batch norm's count of training batches changes no description.
    trunk = [n for n in theirs if n.startswith("trunk.") and not n.endswith("num_batches_tracked")]
    return all(name in ours and np.array_equal(ours[name], theirs[name]) for name in trunk)


def borrow_coverage(folder: Path, gate: GateFile, source: Bundle) -> GateFile:
    """Return the gate in `folder`, with the source's heads for fields if those fit its trunk."""
    theirs = source.manifest.gate
    if not (theirs.tells_fields and has_trunk_of(read_file(folder, GATE_FILE), source)):
        return gate
    for file in (COVERAGE_FILE, GATE_GRAPH):
        (folder / file).write_bytes(source.read(file))
    return gate.model_copy(
        update={"graph_sha256": theirs.graph_sha256, "coverage": theirs.coverage}
    )


def regate(bundle: Bundle, source: Bundle, folder: Path) -> Bundle:
    """Write a copy of the bundle that tells fields as `source` does. It has a new hash.

    What a site taught its gate stays, unless that gate has another trunk.
    """
    old, theirs = bundle.manifest, source.manifest
    if old.gate.tells_fields:
        raise InputError(
            f"{bundle.name} recognises the field of a photograph already, so it needs no new gate"
        )
    for file in old.files:
        (folder / file).write_bytes(bundle.read(file))
    gate = borrow_coverage(folder, old.gate, source)
    if gate.tells_fields:
        own, rest = old.data.get("gate", {}), "is otherwise unchanged"
        steps = own.get("history", [])
        added = [
            e for e in theirs.data["gate"]["history"] if e.get("tells_fields") and e not in steps
        ]
        changes = {
            "gate": gate,
            "gate_images": tuple(sorted({*old.gate_images, *theirs.gate_images})),
            "data": old.data | {"gate": own | {"history": [*steps, *added]}},
        }
    else:
        changes, rest = source.give_gate(folder, old.data), "that model's other heads too"
    changes["name"] = old.name[: MAX_NAME_LENGTH - len(SUFFIX)] + SUFFIX
    if CARD_FILE in bundle.files:
        note = CARD_NOTE.format(old=bundle.hash[:12], source=source.name, rest=rest)
        (folder / CARD_FILE).write_bytes(note.encode() + read_file(bundle.path, CARD_FILE))
    return write_manifest(folder, old.model_copy(update=changes))

"""The fast back end against float32, on a labels file."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.common import show
from laserscar_pacs.config import WorkerSettings
from laserscar_pacs.imaging.photograph import read_photographs
from laserscar_pacs.inference.bundle import read_bundle, shipped_bundle_path
from laserscar_pacs.inference.ensemble import Ensemble
from laserscar_pacs.jobs.pipeline.frame_scores import score_frames
from laserscar_pacs.rules.triage import judge_image
from laserscar_training.data.labels import read_labels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--model", type=Path, default=shipped_bundle_path())
    options = parser.parse_args()
    bundle, labels = read_bundle(options.model), read_labels(options.labels)
    fast, exact = (Ensemble(bundle, WorkerSettings(precision=p)) for p in ("auto", "float32"))
    pairs = []
    for start in range(0, len(labels), 32):
        paths = [label.path for label in labels[start : start + 32]]
        read = list(fast.pool.map(lambda p: [next(read_photographs(p, bundle.input_size))], paths))
        pairs += zip(
            *([each for [each] in score_frames(e, read)] for e in (fast, exact)), strict=True
        )

    if unread := [
        each.path
        for each, (_, plain) in zip(labels, pairs, strict=True)
        if plain.probability is None
    ]:
        parser.error(f"{unread[0]} cannot be decoded")
    verdicts = [
        tuple(judge_image(s.probability, bundle.thresholds, s.defect).verdict for s in pair)
        for pair in pairs
    ]
    same = sum(one == other for one, other in verdicts)
    scores = np.array([[each.probability for each in pair] for pair in pairs])
    aucs = [roc_auc_score([label.laser for label in labels], column) for column in scores.T]
    again = np.mean([pair[0].backend != fast.backend for pair in pairs])
    show(f"Verdicts of {fast.backend} as in float32", f"{same} of {len(pairs)}")
    show("Present turned absent", str(verdicts.count(("absent", "present"))))
    show("AUC lost", f"{aucs[1] - aucs[0]:.5f}")
    show("Largest change of a probability", f"{np.abs(np.diff(scores)).max():.3f}")
    show("Close calls, scored again", f"{again:.1%}")


if __name__ == "__main__":
    main()

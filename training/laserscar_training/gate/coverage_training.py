"""From labelled pictures to the gate's heads that tell fields, judged out of fold."""

import copy
from collections.abc import Sequence
from pathlib import Path

import torch

from laserscar_pacs.model.coverage import coverage_opinion
from laserscar_pacs.model.gate import Opinion
from laserscar_pacs.model.manifest import COVERAGE_FILE
from laserscar_pacs.model.networks.gate import CoverageHeads, Trunk
from laserscar_pacs.model.networks.members import load_weights
from laserscar_pacs.support.progress import track
from laserscar_training.checkpoint import save_weights
from laserscar_training.data.examples import Example
from laserscar_training.data.labels import FUNDUS, Label, Width
from laserscar_training.data.splits import MIN_OF_EACH_CLASS, deal
from laserscar_training.gate.coverage_views import CoverageLesson, coverage_views
from laserscar_training.gate.descriptions import Described, describe
from laserscar_training.gate.heads import Course, Target, standardise
from laserscar_training.gate.landmark_head import train_landmarks
from laserscar_training.gate.training import RATES
from laserscar_training.recipe import GateRecipe


def can_train_coverage(labels: Sequence[Label]) -> bool:
    """Return whether the labels have enough widefield photographs, and enough ordinary ones."""
    wide = sum(label.width is not Width.ORDINARY for label in labels)
    ordinary = sum(label.kind == FUNDUS for label in labels) - wide
    return min(wide, ordinary) >= MIN_OF_EACH_CLASS


def train_coverage(
    examples: Sequence[Example],
    trunk: Trunk,
    start: CoverageHeads | None,
    recipe: GateRecipe,
    work: Path,
    seed: int,
) -> dict[int, Opinion]:
    """Write the heads to `work`, and return each row's opinion, with its width out of fold.

    A `start` keeps its head for landmarks, since no label can correct that head.
    """
    described = describe(examples, coverage_views, CoverageLesson, trunk, work / "views", seed)
    rate = RATES["bundle" if start else "imagenet"]
    start = start or _new_heads(described, recipe.steps, work / "landmarks.safetensors", seed)
    course = width_course(described, examples)

    def trained(name: str, left_out: set[int]) -> CoverageHeads:
        if not (work / name).exists():
            heads = copy.deepcopy(start)
            heads.width = course.teach(start.width, left_out, recipe.steps_for("width"), rate, seed)
            save_weights(heads.state_dict(), work / name)
        return load_weights(CoverageHeads(), (work / name).read_bytes())

    place = {example.label.row: index for index, example in enumerate(examples)}
    folds = deal(examples, [1] * recipe.folds, seed)
    opinions: dict[int, Opinion] = {}
    for number, fold in track(enumerate(folds, 1), "Training the folds for fields", len(folds)):
        indices = [place[example.label.row] for example in fold]
        heads = trained(f"coverage-{number}.safetensors", set(indices))
        with torch.inference_mode():
            for index in indices:
                widths, maps = heads(described.descriptions[described.plain[index]][None].float())
                row = examples[index].label.row
                opinions[row] = coverage_opinion(widths[0].numpy(), maps[0].numpy())
    trained(COVERAGE_FILE, set())
    return opinions


def width_course(described: Described[CoverageLesson], examples: Sequence[Example]) -> Course:
    """Return each view's width, grouped so that each kind of picture shows both answers alike."""
    answers = {}
    for view, (lesson, owner) in enumerate(zip(described.lessons, described.owners, strict=True)):
        label = examples[owner].label
        is_retina = label.kind == FUNDUS and bool(lesson.matrix)
        group = f"{lesson.width} from {label.width}" + ("" if is_retina else ", no landmarks")
        answers[view] = Target((lesson.width,), group)
    sources = [example.label.source for example in examples]
    return Course("width", described.descriptions, answers, described.owners, sources)


def _new_heads(
    described: Described[CoverageLesson], steps: int, file: Path, seed: int
) -> CoverageHeads:
    """Return heads of which the one for landmarks is trained."""
    if not file.exists():
        torch.manual_seed(seed)
        heads = CoverageHeads()
        for head in (heads.width, heads.landmarks):
            standardise(head, described.descriptions)
        rate = RATES["imagenet"]
        heads.landmarks = train_landmarks(heads.landmarks, described, 2 * steps, rate, seed)
        save_weights(heads.state_dict(), file)
    return load_weights(CoverageHeads(), file.read_bytes())

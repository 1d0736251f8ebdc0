"""A training run and its folder, in which unfinished work waits to be resumed."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from pathlib import Path

import numpy as np
import torch

from laserscar_pacs.errors import InputError
from laserscar_pacs.model.bundle import Bundle, shipped_bundle, write_manifest
from laserscar_pacs.model.export import export_member, member_graph
from laserscar_pacs.model.manifest import Manifest
from laserscar_pacs.model.networks.members import Network, ScarAndLesionNetwork
from laserscar_pacs.rules.triage import Thresholds
from laserscar_pacs.support.hashing import file_sha256
from laserscar_training.data.batches import BalancedImages, BatchSource
from laserscar_training.data.examples import Example
from laserscar_training.data.labels import Label
from laserscar_training.data.windows import MinedWindows
from laserscar_training.fitting.cluster import Cluster
from laserscar_training.fitting.fit import Trainer
from laserscar_training.fitting.guide import Guide, distillation_guide, lesion_guide
from laserscar_training.fitting.plan import Round
from laserscar_training.fitting.starts import start_network
from laserscar_training.recipe import Recipe

WORK_FOLDER = "unfinished-training"

_CHANGES_NO_WEIGHTS = {"name", "calibrate", "targets", "card_notes"}
_DECISIVE_LABELS = [
    each.name for each in fields(Label) if each.name not in {"name", "path", "mask"}
]


@dataclass(frozen=True)
class Trainee:
    """One network that a round trains."""

    name: str
    architecture: str
    start: Path | None  # the weights that are fine-tuned


@dataclass(frozen=True)
class Run:
    """One `train` command: its recipe, its seed and its folder."""

    out: Path
    recipe: Recipe
    seed: int = 0
    folds: int | None = None
    base: Bundle | None = None  # the bundle to fine-tune
    role: str = ""  # sets a teacher's name apart from the members' names

    @property
    def work(self) -> Path:
        return self.out / WORK_FOLDER

    @property
    def gate_source(self) -> Bundle:
        """The bundle whose gate the run keeps, or trains further."""
        return self.base or shipped_bundle()

    @property
    def teacher_run(self) -> "Run | None":
        """The part of this run that trains each round's teacher, if its recipe has one."""
        recipe = self.recipe.for_teacher()
        return replace(self, recipe=recipe, role="teacher-") if recipe else None

    @contextmanager
    def crops_folder(self) -> Iterator[Path]:
        """Yield the folder for the run's crops.

        Only its owner may read it, and a run that is refused leaves no photographs behind.
        """
        self.work.mkdir(mode=0o700, exist_ok=True)
        try:
            yield self.work / "crops"
        except InputError:
            shutil.rmtree(self.work / "crops")
            raise

    def claim_folder(self, examples: Sequence[Example]) -> None:
        """Refuse to mix this run's networks with those of a different, unfinished one."""
        decisive = attrgetter(*_DECISIVE_LABELS)
        images = [
            (e.file_fingerprint, e.label.mask and file_sha256(e.label.mask), decisive(e.label))
            for e in examples
        ]
        settings = {
            "labels": hashlib.sha256(json.dumps(images).encode()).hexdigest(),
            "recipe": self.recipe.model_dump(mode="json", exclude=_CHANGES_NO_WEIGHTS),
            "seed": self.seed,
            "folds": self.folds,
            "starting bundle": self.base.hash if self.base else None,
        }
        record = self.work / "run.json"
        if any(self.work.glob("*/*.checkpoint")) or any(self.work.rglob("*.safetensors")):
            earlier = json.loads(record.read_bytes())
            if changed := [key for key in settings if settings[key] != earlier.get(key)]:
                raise InputError(
                    f"{self.out} holds an unfinished run that differs in its "
                    f"{' and '.join(changed)}; repeat that command, or choose another folder"
                )
        else:
            record.write_text(json.dumps(settings, indent=1))

    def trainees(self, round_name: str) -> list[Trainee]:
        prefix = "" if round_name == "all" else f"{round_name}-"
        starts: Sequence[tuple[str, Path | None]]
        if self.base:
            starts = [(m.architecture, self.base.path / m.file) for m in self.base.manifest.members]
        else:
            starts = [(name, None) for name in self.recipe.networks] * self.recipe.runs
        return [
            Trainee(f"{prefix}{self.role}{architecture}-{number}", architecture, start)
            for number, (architecture, start) in enumerate(starts, 1)
        ]

    def check_starts(self) -> None:
        """Load each network's starting weights, to learn of missing ones now and not hours in."""
        for trainee in self.trainees("all"):
            start_network(trainee.architecture, self.recipe, trainee.start)
        if self.teacher_run:
            self.teacher_run.check_starts()

    def check_exports(self) -> None:
        """Export each architecture now, so that one which cannot be exported wastes no training."""
        for trainee in self.trainees("all"):
            member_graph(trainee.architecture, self.recipe.preprocessing)

    def train_round(self, round_: Round, cluster: Cluster) -> None:
        """Train whichever of the round's networks are not finished."""
        (self.work / round_.name).mkdir(exist_ok=True)
        if self.teacher_run and self._teachers_round(round_) == round_.name:
            self.teacher_run.train_round(round_, cluster)
        for trainee in self.trainees(round_.name):
            weights_file = self._weights_file(round_.name, trainee)
            if weights_file.exists():
                continue
            entropy = np.random.SeedSequence([self.seed, *trainee.name.encode()])
            seed = int(entropy.generate_state(1)[0])
            torch.manual_seed(seed)
            network = start_network(trainee.architecture, self.recipe, trainee.start)
            batches, guide = self._batches(round_.train), self._guide(round_, network)
            trainer = Trainer(network, batches, self.recipe, cluster, seed, guide)
            trainer.fit(round_.stop_on, weights_file)

    def assemble(self, name: str, rounds: Sequence[Round]) -> Bundle:
        """Return the rounds' networks as a bundle in the work folder, not yet calibrated."""
        folder = self.work / "bundles" / name
        folder.mkdir(parents=True, exist_ok=True)
        members = []
        for round_ in rounds:
            for trainee in self.trainees(round_.name):
                file = Path(shutil.copy(self._weights_file(round_.name, trainee), folder))
                members.append(export_member(file, trainee.architecture, self.recipe.preprocessing))
        manifest = Manifest(
            name=name,
            preprocessing=self.recipe.preprocessing,
            members=tuple(members),
            average=self.recipe.average,
            thresholds=Thresholds(0, 1),
            **self.gate_source.give_gate(folder, {}),
        )
        return write_manifest(folder, manifest)

    def _weights_file(self, round_name: str, trainee: Trainee) -> Path:
        return self.work / round_name / f"{trainee.name}.safetensors"

    def _teachers_round(self, round_: Round) -> str:
        """Return the name of the round that trains the teacher of `round_`."""
        assert self.recipe.distillation
        fold, sharing = round_.fold, self.recipe.distillation.folds_per_teacher
        return replace(round_, fold=fold and fold - (fold - 1) % sharing).name

    def _guide(self, round_: Round, network: Network) -> Guide | None:
        if run := self.teacher_run:
            teachers_round = self._teachers_round(round_)
            [teacher] = run.trainees(teachers_round)
            weights = run._weights_file(teachers_round, teacher)
            return distillation_guide(start_network(teacher.architecture, run.recipe, weights))
        anchor = self._lesion_anchor(round_.train)
        has_lesion_head = isinstance(network, ScarAndLesionNetwork)
        return lesion_guide(network, anchor) if anchor and has_lesion_head else None

    def _lesion_anchor(self, examples: Sequence[Example]) -> float:
        """Return the share of a fine-tuning's images that teach the lesion head nothing."""
        taught = sum(e.label.dr_lesions is not None for e in examples) if self.recipe.windows else 0
        return 1 - taught / len(examples) if self.base else 0

    def _batches(self, examples: Sequence[Example]) -> BatchSource:
        recipe = self.recipe
        if recipe.whole_images:
            return BalancedImages(examples, recipe.whole_images.size)
        assert recipe.windows
        size, steps = recipe.preprocessing.input_size, recipe.optimiser.steps
        return MinedWindows(examples, recipe.windows, size, steps, warm=self.base is not None)

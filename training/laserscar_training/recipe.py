"""A recipe: all that decides how a bundle is trained, as a TOML file."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from laserscar_pacs.errors import InputError
from laserscar_pacs.model.manifest import Manifest, Preprocessing, Record

RECIPES = Path(str(resources.files("laserscar_training") / "recipes"))


def _known_architecture(name: str) -> str:
    from laserscar_pacs.model.networks.members import known_architecture  # it loads PyTorch

    return known_architecture(name)


Architecture = Annotated[str, AfterValidator(_known_architecture)]
Probability = Annotated[float, Field(gt=0, lt=1)]


class Optimiser(Record):
    """The optimiser, and the schedule of its learning rate."""

    kind: Literal["sgd", "adamw"]
    learning_rate: float = Field(gt=0)
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: float = Field(ge=0)
    schedule: Literal["constant", "one-cycle"]
    steps: int = Field(ge=1)
    restart_at: tuple[Probability, ...] = ()  # shares of the run at which one-cycle begins anew
    average_cycles: bool = False  # delivers the mean of the weights at each cycle's end

    def cycle_ends(self) -> list[int]:
        """Return the number of steps done at the end of each cycle."""
        return sorted({*(round(share * self.steps) for share in self.restart_at), self.steps} - {0})


class EarlyStop(Record):
    """The rule that ends training when the validation split stops improving."""

    validate_every: int = Field(ge=1)  # steps
    patience: int = Field(ge=1)  # validations without a better average precision


class WholeImages(Record):
    """The paper's batches: whole photographs, half of them lasered."""

    size: int = Field(ge=2)


class Windows(Record):
    """The scar-map batches: how many windows of each kind make one."""

    pixels: int = Field(ge=64, multiple_of=16)
    masked: int = Field(ge=0)
    unmasked: int = Field(ge=1)
    transplanted: int = Field(ge=0)
    drawn: int = Field(ge=0)
    decoys: int = Field(ge=0)
    specks: int = Field(default=0, ge=0)
    unscarred: int = Field(ge=1)
    survey_at: tuple[float, ...]  # shares of the run at which every training image is mapped


class Distillation(Record):
    """A larger network that each round trains first, and whose logits the members then learn."""

    teacher: Architecture
    frozen: tuple[str, ...] = ()  # layers of the teacher's backbone
    optimiser: Optimiser | None = None  # the teacher's own; without it, that of the members
    # A shared teacher saves time, but has seen the held-out images of all its folds but the first.
    folds_per_teacher: int = Field(default=1, ge=1)


class Targets(Record):
    """What the two thresholds aim for, on images that the weights never saw."""

    lasered_not_absent: float = Field(default=0.97, gt=0, le=1)
    others_not_present: float = Field(default=0.992, gt=0, le=1)
    # Bounds the graders' workload, and outranks lasered_not_absent.
    others_absent: float = Field(default=0, ge=0, le=1)


class GateRecipe(Record):
    """How the gate is trained, if the labels have a quality column."""

    start: Literal["bundle", "imagenet"] = "bundle"  # the gate of --from, or else the shipped one
    steps: int = Field(default=400, ge=0)  # for each head; 0 keeps the gate as it is
    most_sight_steps: int | None = Field(default=None, ge=1)
    folds: int = Field(default=4, ge=2)
    usable_refused: float = Field(default=0.03, gt=0, lt=1)  # of good and usable photographs
    # The range of the limit. Its lower end outranks usable_refused.
    seen_from: tuple[Probability, Probability] = (0.2, 0.9)

    def steps_for(self, head: str) -> int:
        most = self.most_sight_steps if head in ("sight", "width") else None
        return min(self.steps, most or self.steps)


class Recipe(Record):
    """All that decides how a bundle is trained."""

    name: str
    networks: tuple[Architecture, ...] = Field(min_length=1)
    runs: int = Field(default=1, ge=1)  # of each network
    average: Literal["logits", "probabilities"] = "logits"
    start: Literal["imagenet", "he"]
    # A hub repository or a file, in place of the usual start.
    imagenet: dict[Architecture | Literal["gate"], str] = Field(default_factory=dict)
    frozen: tuple[str, ...] = ()  # layers of the backbone, "stem" for its first, "backbone" for all
    validation_share: float = Field(default=0.25, gt=0, lt=1)
    test_share: float = Field(default=0, ge=0, lt=1)
    preprocessing: Preprocessing
    optimiser: Optimiser
    early_stop: EarlyStop | None = None
    whole_images: WholeImages | None = None
    windows: Windows | None = None
    distillation: Distillation | None = None
    calibrate: bool = True  # false keeps the networks' own probabilities, as the paper does
    targets: Targets = Targets()
    gate: GateRecipe = GateRecipe()
    # What --folds delivers: the folds' own networks, or new ones trained on every image.
    after_folds: Literal["keep", "retrain"] = "retrain"
    card_notes: str = ""  # Markdown: the data's credits and terms, and known failures

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if (self.windows is None) == (self.whole_images is None):
            raise ValueError("give either [windows] or [whole_images]")
        if self.windows and not all(name.startswith("scarmap-") for name in self.networks):
            raise ValueError("[windows] trains only scarmap networks")
        if self.distillation and not (
            self.windows and self.distillation.teacher.startswith("scarmap-")
        ):
            raise ValueError("[distillation] needs [windows], and a scarmap network as its teacher")
        if self.early_stop and self.optimiser.average_cycles:
            raise ValueError("[early_stop] keeps the best weights, so it cannot average_cycles")
        if "inception_v3" in self.networks and self.preprocessing.input_size < 80:
            raise ValueError("inception_v3 needs an input_size of at least 80")
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validation_share and test_share leave nothing to train on")
        return self

    def for_teacher(self) -> Self | None:
        """Return the recipe that trains the teacher, or None if there is no distillation."""
        if not (wanted := self.distillation):
            return None
        changes = {"networks": (wanted.teacher,), "frozen": wanted.frozen, "distillation": None}
        optimiser = wanted.optimiser or self.optimiser
        return self.model_copy(update={**changes, "runs": 1, "optimiser": optimiser})


def recipe_names() -> list[str]:
    paths = RECIPES.rglob("*.toml")
    return sorted(path.relative_to(RECIPES).with_suffix("").as_posix() for path in paths)


def load_recipe(name_or_path: str) -> Recipe:
    path = _locate(name_or_path, Path())
    try:
        return Recipe.model_validate({"name": path.stem, **_read(path, ())})
    except ValidationError as error:
        problems = (
            ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
            for problem in error.errors()
        )
        raise InputError(f"recipe {path}: {'; '.join(problems)}") from error


def adapt_recipe(recipe: Recipe, name: str, steps: int | None, base: Manifest | None) -> Recipe:
    """Return the recipe with a command's options applied.

    A bundle that is fine-tuned keeps its own networks and preprocessing.
    """
    changes: dict[str, Any] = {"name": name}
    if steps:
        changes["optimiser"] = recipe.optimiser.model_copy(update={"steps": steps})
        if (wanted := recipe.distillation) and wanted.optimiser:
            shortened = wanted.optimiser.model_copy(update={"steps": steps})
            changes["distillation"] = wanted.model_copy(update={"optimiser": shortened})
    if base:
        networks = tuple(member.architecture for member in base.members)
        if recipe.windows and not all(network.startswith("scarmap-") for network in networks):
            raise InputError(
                f"the recipe {recipe.name} trains only scar-map networks, which {base.name} "
                "does not hold; give a recipe of whole images, such as paper"
            )
        changes |= {"networks": networks, "runs": 1, "average": base.average, "distillation": None}
        changes["preprocessing"] = base.preprocessing
    return recipe.model_copy(update=changes)


def for_gate_only(recipe: Recipe, name: str, steps: int | None, base: Manifest) -> Recipe:
    """Return the recipe for a run that keeps the networks of `base`. `steps` are the gate's."""
    gate = recipe.gate.model_copy(update={"steps": steps or recipe.gate.steps})
    changes = {"name": name, "gate": gate, "preprocessing": base.preprocessing}
    return recipe.model_copy(update=changes)


def _locate(name_or_path: str, folder: Path) -> Path:
    if name_or_path in recipe_names():
        return RECIPES / f"{name_or_path}.toml"
    if not (folder / name_or_path).is_file():
        raise InputError(
            f"recipe {name_or_path!r} is neither a file nor one of: {', '.join(recipe_names())}"
        )
    return (folder / name_or_path).resolve()


def _read(path: Path, descendants: tuple[Path, ...]) -> dict[str, Any]:
    """Return a file's settings, laid over those of the recipe that it `extends`."""
    if path in descendants:
        raise InputError(f"recipe {path} extends itself")
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"recipe {path} cannot be read as UTF-8 TOML: {error}") from error
    if "extends" not in settings:
        return settings
    base = _read(_locate(str(settings.pop("extends")), path.parent), (*descendants, path))
    for key, value in settings.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        base[key] = base[key] | value if both_tables else value
    return base

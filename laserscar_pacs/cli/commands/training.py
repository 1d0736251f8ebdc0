"""`train`, `evaluate`, `calibrate` and `paper`. Imports are late, so --help never loads torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal, cast

from typer import Argument, Context, Option

from laserscar_pacs.cli.model_names import NAMED, model_named
from laserscar_pacs.cli.options import TextOrJson
from laserscar_pacs.cli.sheet_options import Columns, Encoding, Worksheet, sheet_options
from laserscar_pacs.cli.site_labels import graded_examples, rows_and_lock
from laserscar_pacs.errors import InputError, StorageError
from laserscar_pacs.model.extra import needing_extra

Split = Literal["train", "validation", "test"]
Labels = Annotated[
    Path,
    Option(
        metavar="FILE",
        help="The labels file, as CSV or .xlsx. It needs the column file, and the column laser or "
        "quality. Add a patient column, so that each patient stays in one split.",
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder in which the new model is saved.")]
Model = Annotated[
    str | None, Option(help=f"The model to measure. {NAMED} Default: the shipped model.")
]
Name = Annotated[
    str | None,
    Option(help="The new model's name, which reports show. Default: the name of the --out folder."),
]
Device = Annotated[
    str,
    Option(
        help="Where the networks run: auto, cpu, cuda or cuda:N. auto uses a GPU if there is one."
    ),
]
Seed = Annotated[int, Option(min=0, help="The seed for the split and all other random choices.")]
NO_CONTEXT = cast(Context, None)  # called as a function, a command looks for no node


def train(
    labels: Labels,
    out: Out,
    recipe: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="How to train: the name of a built-in recipe, or a TOML file. Default: scar-map, "
            "or fine-tune if you give --from.",
        ),
    ] = None,
    base: Annotated[
        str | None,
        Option(
            "--from",
            metavar="MODEL",
            help=f"Fine-tune this model, instead of training a new one. {NAMED}",
        ),
    ] = None,
    folds: Annotated[
        int | None,
        Option(
            min=2,
            help="Cross-validate with this number of folds, and compare the result with the "
            "existing model. Use it if you have too few lasered images for a single split.",
        ),
    ] = None,
    steps: Annotated[
        int | None,
        Option(min=1, help="Train for this number of steps, instead of the recipe's number."),
    ] = None,
    seed: Seed = 0,
    name: Name = None,
    device: Device = "auto",
    output: TextOrJson = "table",
    column: Columns = None,
    encoding: Encoding = "utf-8",
    worksheet: Worksheet = None,
    gate_only: Annotated[
        bool,
        Option(
            "--gate-only",
            help="Train only the quality gate, and keep the scar networks and the thresholds. "
            "This is the default if no row has a laser label.",
        ),
    ] = False,
    dry_run: Annotated[
        bool,
        Option(
            "--dry-run",
            help="Check the labels, and show the splits and the time that training will take. "
            "Nothing is written to --out.",
        ),
    ] = False,
    context: Context = NO_CONTEXT,
) -> None:
    """Train a model on labelled photographs.

    The --out folder gets the model, its model card, and a report with photographs. If training is
    interrupted, repeat the command to continue. At most 30 seconds of training are lost. The
    command needs the `train` extra, which installs PyTorch.
    """
    with needing_extra("training"):
        from laserscar_pacs.model.bundle import shipped_bundle
        from laserscar_training import train as training
        from laserscar_training.display import announce, show, show_preview
        from laserscar_training.fitting.cluster import join_cluster
        from laserscar_training.fitting.run import Run
        from laserscar_training.recipe import adapt_recipe, for_gate_only, load_recipe

    start = model_named(context, base) if base else None
    settings = load_recipe(recipe or ("fine-tune" if start else "scar-map"))
    name = _name(name, out)
    rows, lock = rows_and_lock(context, labels, sheet_options(column, encoding, worksheet))
    if gate_only := gate_only or not any(row.laser_known for row in rows):
        start = start or shipped_bundle()
        run = Run(out, for_gate_only(settings, name, steps, start.manifest), seed, None, start)
    else:
        settings = adapt_recipe(settings, name, steps, start.manifest if start else None)
        run = Run(out, settings, seed, folds, start)
    with _disk_errors(), join_cluster(device) as cluster:
        if dry_run:
            preview = training.preview(run, rows, cluster, lock, gate_only=gate_only)
            if cluster.leads:
                show_preview(preview, as_json=output == "json")
            return
        if gate_only:
            result = training.train_gate_only(run, rows, cluster, lock)
        else:
            baseline = start or (shipped_bundle() if folds else None)
            result = training.train(run, rows, cluster, baseline, lock)
    if result:
        bundle, evaluation = result
        show(evaluation, as_json=output == "json")
        announce(bundle)


def evaluate(
    labels: Labels,
    model: Model = None,
    report: Annotated[
        Path | None,
        Option(
            metavar="HTML",
            help="Also write an HTML report with curves and the worst errors. It shows "
            "photographs, so keep it as patient data.",
        ),
    ] = None,
    split: Annotated[
        Split | None, Option(help="Use only the rows that have this value in the split column.")
    ] = None,
    min_gradable_images: Annotated[
        int,
        Option(
            min=1,
            help="The number of gradable images that an eye needs to be cleared, like the setting "
            "triage.min_gradable_images.",
        ),
    ] = 1,
    device: Device = "auto",
    output: TextOrJson = "table",
    column: Columns = None,
    encoding: Encoding = "utf-8",
    worksheet: Worksheet = None,
    short_cut: Annotated[
        bool,
        Option(
            help="Use the early exit, like the setting worker.short_cut. Scoring then stops "
            "before the last network if the score is far below the threshold."
        ),
    ] = True,
    context: Context = NO_CONTEXT,
) -> None:
    """Measure a model on labelled photographs.

    Patients whom the model was trained or calibrated on are left out. The command does not read the
    [triage] settings, and uses the default protocol. It needs the `train` extra.

    In JSON, the key `eyes` has the measures by eye, as in `laserscar trial`. The top-level keys
    auc, ap, sensitivity, specificity and precision are by image, as in the paper. The last three
    count an image as lasered if its probability is above 0.5.
    """
    with needing_extra("evaluating"):
        from laserscar_training.data.labels import read_labels
        from laserscar_training.display import show
        from laserscar_training.evaluate import evaluate_bundle
        from laserscar_training.evaluation.report import write_report
        from laserscar_training.progress import say

    bundle = model_named(context, model or "shipped")
    bundle = bundle if short_cut else bundle.without_early_exit()
    listed = read_labels(labels, sheet_options(column, encoding, worksheet))
    rows = [label for label in listed if split in (None, label.split)]
    if not rows:
        raise InputError(f"{labels} has no row in the {split} split")
    if report and (report.is_dir() or not report.parent.is_dir()):
        raise InputError(f"cannot write the report {report}: name a file in an existing folder")
    with _disk_errors(), TemporaryDirectory() as scratch:
        evaluation, outcomes = evaluate_bundle(
            bundle, rows, device, Path(scratch), min_gradable_images
        )
        if report:
            write_report(report, bundle.manifest, evaluation, outcomes)
            say(f"Wrote {report}. It shows photographs, so keep it as patient data.")
    show(evaluation, as_json=output == "json")


def calibrate(
    labels: Annotated[
        Path | None,
        Option(
            default_factory=lambda: None,
            show_default=False,
            metavar="FILE",
            help="The labels file, as CSV or .xlsx, with the columns file and laser. Default: the "
            "grades that the node has imported.",
        ),
    ],
    out: Out,
    model: Annotated[
        str | None,
        Option(
            help=f"The model to calibrate. {NAMED} Default: the shipped model with --labels, and "
            "otherwise the active model."
        ),
    ] = None,
    lasered_not_absent: Annotated[
        float,
        Option(
            min=0.5,
            max=1,
            help="The target share of lasered images that are not called absent. It sets the "
            "lower threshold.",
        ),
    ] = 0.97,
    others_not_present: Annotated[
        float,
        Option(
            min=0.5,
            max=1,
            help="The target share of the other images that are not called present. It sets the "
            "upper threshold.",
        ),
    ] = 0.992,
    name: Name = None,
    device: Device = "auto",
    output: TextOrJson = "table",
    column: Columns = None,
    encoding: Encoding = "utf-8",
    worksheet: Worksheet = None,
    details: Annotated[
        bool,
        Option(
            "--details",
            help="Print all the tables that `laserscar evaluate` prints, instead of one.",
        ),
    ] = False,
    context: Context = NO_CONTEXT,
) -> None:
    """Fit a model's probabilities and thresholds to your own images, without training.

    The result is a new model with the same networks. The command needs at least 5 lasered and 5
    other images that the model was not trained on. To show that the default targets are met, it
    needs 125 patients with scars and 477 without. It also needs the `train` extra.
    """
    with needing_extra("calibrating"):
        from laserscar_training.display import announce, show
        from laserscar_training.recalibrate import recalibrate, recalibrate_stored
        from laserscar_training.recipe import Targets

    targets = Targets(lasered_not_absent=lasered_not_absent, others_not_present=others_not_present)
    name = _name(name, out)
    with _disk_errors():
        if labels:
            original = model_named(context, model or "shipped")
            rows, lock = rows_and_lock(context, labels, sheet_options(column, encoding, worksheet))
            bundle, evaluation = recalibrate(original, rows, lock, out, name, targets, device)
        else:
            original, graded = graded_examples(context, model)
            bundle, evaluation = recalibrate_stored(original, graded, out, name, targets, device)
    show(evaluation, as_json=output == "json", short=not details)
    announce(bundle)


def paper(
    labels: Labels,
    out: Annotated[
        Path,
        Option(
            metavar="DIR",
            help="The folder for the results, with a model for each experiment. Use one folder "
            "for one labels file and one seed.",
        ),
    ],
    experiments: Annotated[
        list[str] | None,
        Argument(
            metavar="[EXPERIMENT]...",
            help="The experiments to run, such as resnet18-224, shipped, or a recipe file. "
            "Default: all experiments.",
        ),
    ] = None,
    runs: Annotated[
        int | None,
        Option(min=1, help="Train each network this number of times, instead of three times."),
    ] = None,
    seed: Seed = 0,
    device: Device = "auto",
    column: Columns = None,
    encoding: Encoding = "utf-8",
    worksheet: Worksheet = None,
    context: Context = NO_CONTEXT,
) -> None:
    """Run the experiments of the paper by Wei and others (2018) on your own labels.

    The command prints the published figures beside yours. It splits the patients into 70 % for
    training, 10 % for validation and 20 % for testing, unless the labels file has a split column.
    If the command is interrupted, repeat it to continue. It needs the `train` extra.
    """
    with needing_extra("training"):
        from laserscar_training.display import INTERVALS, show_tables
        from laserscar_training.fitting.cluster import join_cluster
        from laserscar_training.paper import experiment_names, run_experiments

    rows, lock = rows_and_lock(context, labels, sheet_options(column, encoding, worksheet))
    with _disk_errors(), join_cluster(device) as cluster:
        names = experiments or experiment_names()
        result = run_experiments(names, rows, out, runs, seed, cluster, lock)
    if result:
        table, notes = result
        show_tables([*notes, INTERVALS], [table])


def _name(given: str | None, out: Path) -> str:
    from laserscar_pacs.model.manifest import MAX_NAME_LENGTH

    name = given if given is not None else out.resolve().name[:MAX_NAME_LENGTH]
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise InputError(f"give --name with 1 to {MAX_NAME_LENGTH} printable characters")
    return name


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot read or write a file: {error}") from error

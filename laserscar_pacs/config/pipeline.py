"""The [worker], [triage] and [report] sections: how an image becomes a report."""

import os
from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator

from laserscar_pacs.config.fields import Cron, Location, Probability, Seconds, Section
from laserscar_pacs.errors import SettingsError
from laserscar_pacs.rules.coverage import RetinalField
from laserscar_pacs.rules.protocol import VisitProtocol
from laserscar_pacs.rules.triage import Thresholds

PLACEHOLDER_IDS = (
    *("0", "-", "?", "N/A", "NA", "NONE", "NULL", "NOID"),
    *("UNK", "UNKNOWN", "ANON", "ANONYMOUS", "ANONYMIZED"),
)


class WorkerSettings(Section):
    """Where, when and with which model the worker scores images."""

    interval_seconds: Seconds = 1
    """How often an idle worker looks at the queue."""
    cron: Cron | None = None
    """If you set it, the worker scores only in the minutes that match. For example, `"* 19-23,0-6 *
    * *"` leaves a GPU free by day. The retake page gives no answers outside these minutes.
    """
    timezone: ZoneInfo | None = None
    """The time zone of `cron`, such as `"Europe/London"`. The default is the machine's."""
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """`"cpu"`, `"cuda"` or `"cuda:N"`. With `"auto"`, the worker uses a GPU if there is one and
    PyTorch is installed.
    """
    model: Location | None = None
    """A model's name, hash or folder, or `"shipped"`. The worker activates this model at each
    start, unless you have rolled it back. On a live node that counts as an override of the
    evidence. Without this setting, the active model stays, and a new node starts with the shipped
    model.
    """
    precision: Literal["auto", "float32"] = "auto"
    """With `"auto"`, a GPU computes in float16. `"float32"` turns that off. A processor always uses
    float32.
    """
    short_cut: bool = True
    """Whether scoring uses the early exit. With `false`, every member scores every new image. See
    docs/explanation/scoring.md#the-early-exit.
    """
    threads: int | None = Field(None, ge=1, le=256)
    """How many images are decoded and scored at the same time. The default is one for each core, up
    to 16. Set it in a container that has a CPU limit.
    """
    batch_size: int | None = Field(None, ge=1, le=256)
    """How many images a worker takes from the queue at a time. The default is 2 for each thread."""
    lease_seconds: float = Field(20, ge=1, le=60)
    """How long the images of a dead worker wait before another worker takes them."""

    @field_validator("model", mode="wrap")
    @classmethod
    def _keep_a_name(cls, given: Any, anchor: ValidatorFunctionWrapHandler) -> Path | None:
        """Leave a model's name or hash as it is. A folder is made absolute."""
        path: Path | None = anchor(given)
        is_name = path and "/" not in str(given) and not os.access(path, os.F_OK)
        return Path(given) if is_name else path

    @property
    def thread_count(self) -> int:
        """Beyond 16, Python's own share of the decoding is the limit."""
        return self.threads or min(16, len(os.sched_getaffinity(0)))


class TriageSettings(Section):
    """How scores become verdicts.

    A change applies to new studies at once. A stored study keeps its result until the study
    changes, or until you run `laserscar rescore --rules`. See docs/explanation/triage.md.
    """

    study_quiet_seconds: float = Field(60, ge=0, le=86400)
    """The quiet time. The node reports a study when no image has arrived for this long, and all its
    images are scored.
    """
    min_gradable_images: int = Field(1, ge=1)
    """How many gradable photographs an eye needs before the model can clear it. A programme with
    two fields sets 2. Copies of one picture count once, and widefield pictures do not count.
    """
    require_macula: bool = True
    """Whether an eye needs a gradable photograph that shows its macula. Most disc-centred
    photographs show it.
    """
    required_fields: tuple[RetinalField, ...] = ()
    """The fields of which each eye needs a gradable photograph: `macular`, `disc_centred`, `other`
    or `widefield`. A field that you name twice needs two photographs.
    """
    expect_both_eyes: bool = False
    """Whether a visit needs a gradable photograph of each eye. A copy of the other eye's photograph
    does not count.
    """
    leave_out_unjudged_widefield: bool = False
    """Whether to skip widefield pictures that the node cannot judge, such as the false-colour
    pictures of an Optos camera. By default each such picture sends its eye to a person. If you skip
    them, the node misses scars that only they show. It still does not skip a file that could not be
    decoded, or a true-colour picture that is damaged or scores as `present`.
    """
    absent_below: Probability | None = None
    """An image with a lower probability is `absent`. The default is each model's own threshold, and
    your value applies to every model.
    """
    present_from: Probability | None = None
    """An image with this probability or a higher one is `present`. The default is each model's own
    threshold, and your value applies to every model.
    """
    default_issuer: str = ""
    """The Issuer of Patient ID for an image that names no issuer. Set it if only some of your
    senders name an issuer. Otherwise the node lists each patient whom both kinds of sender have
    seen as a pair.
    """
    placeholder_ids: tuple[str, ...] = PLACEHOLDER_IDS
    """Patient IDs that name nobody, in any letter case. The node treats them as empty, and an empty
    ID matches no patient.
    """
    check_side: bool = True
    """Whether the node raises doubt when the pixels show the other eye than the header says. Turn
    it off for a camera that mirrors its pictures, or turns them upside down.
    """
    rejections_from: tuple[str, ...] = ("*",)
    """The AE titles whose IHE IOCM rejection notes the node obeys. `["*"]` means every allowed
    caller, and `[]` means nobody. A note withdraws the images that it names, even if it arrives
    before them. The node obeys the codes 113001 (quality), 113037 (patient safety) and 113038
    (wrong worklist entry). The code 113039 (retention expired) changes no result.
    """
    sample_share: Probability = 0.02
    """The share of studies that the node draws at random for the masked audit, at their first
    report and whatever they show.
    """

    @property
    def protocol(self) -> VisitProtocol:
        return VisitProtocol(
            self.min_gradable_images,
            self.require_macula,
            self.required_fields,
            self.expect_both_eyes,
            self.leave_out_unjudged_widefield,
        )

    def override(self, fitted: Thresholds) -> Thresholds:
        """Return the bundle's thresholds with the site's in their place."""
        try:
            return Thresholds(
                fitted.absent_below if self.absent_below is None else self.absent_below,
                fitted.present_from if self.present_from is None else self.present_from,
            )
        except ValueError as error:
            raise SettingsError(f"triage: {error}") from None


class Code(Section):
    """A coded concept in a report."""

    value: str = Field(min_length=1, max_length=16)
    """The Code Value."""
    scheme: str = Field(min_length=1, max_length=16)
    """The Coding Scheme Designator."""
    meaning: str = Field(min_length=1, max_length=64)
    """The Code Meaning."""


class ReportSettings(Section):
    """The deadline, the font and the codes of each study's report."""

    deadline_minutes: float = Field(60, gt=0, le=525600)
    """A study that is not reported and delivered within this time is a problem."""
    font: Location | None = None
    """A TrueType file for the PDF. It needs the Latin letters and the letters of your patients'
    names. The default is DejaVu Sans. If the font cannot draw a name, or the script needs shaping
    as Arabic does, the PDF has a note beside the patient ID instead.
    """
    scar_code: Code = Code(
        value="1137571003", scheme="SCT", meaning="Chorioretinal scar due to photocoagulation"
    )
    """The code for a laser scar. The default may lie outside the part of SNOMED CT that is free to
    use with DICOM, so ask a terminologist to confirm it.
    """
    procedure_code: Code = Code(value="363679005", scheme="SCT", meaning="Imaging procedure")
    """The code for the procedure that is reported."""

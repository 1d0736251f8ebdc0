"""The report's content tree, after TID 1500."""

import math
from datetime import UTC

from highdicom import sr
from pydicom import Dataset, Sequence, uid

from laserscar_pacs.config import Code, ReportSettings
from laserscar_pacs.dicom.objects import report_codes as codes
from laserscar_pacs.dicom.objects.own_objects import PRODUCT
from laserscar_pacs.dicom.objects.report_codes import Concept
from laserscar_pacs.dicom.objects.report_content import Algorithm, ReportContent, ReportedImage
from laserscar_pacs.dicom.objects.summary import BOTH_SIDES, NOTICE, next_step, summarise
from laserscar_pacs.dicom.reading.values import LONGEST_TEXT, clean_text, cut, printable
from laserscar_pacs.dicom.uids import derived_uid
from laserscar_pacs.rules.triage import EyeFinding, ImageFinding, ImageVerdict, Pathway, Side

CONTAINS = sr.RelationshipTypeValues.CONTAINS
EYE_LABELS = {Side.RIGHT: "Right eye", Side.LEFT: "Left eye", Side.UNKNOWN: "Eye of unknown side"}
# A reference to any other class may not name a frame, whatever the object holds.
MULTI_FRAME_CLASSES = frozenset(
    {
        uid.OphthalmicPhotography8BitImageStorage,
        uid.OphthalmicPhotography16BitImageStorage,
        uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    }
)


def build_tree(content: ReportContent, settings: ReportSettings) -> sr.ContainerContentItem:
    """Build the report's content tree.

    highdicom's MeasurementReport can neither hold the evaluations nor do without groups.
    """
    device = sr.DeviceObserverIdentifyingAttributes(
        content.device_uid, name=PRODUCT, manufacturer_name=PRODUCT, model_name=PRODUCT
    )
    procedure = sr.CodeContentItem(
        _coded(codes.PROCEDURE_REPORTED),
        _coded(settings.procedure_code),
        sr.RelationshipTypeValues.HAS_CONCEPT_MOD,
    )
    items = [
        *sr.LanguageOfContentItemAndDescendants(sr.CodedConcept("en", "RFC5646", "English")),
        *sr.ObserverContext(sr.CodedConcept("121007", "DCM", "Device"), device),
        *(item for name in content.reviewers for item in _person(name)),
        procedure,
    ]
    if content.finding:
        measurements = _identify(content.algorithm)
        for image in content.images:
            measurements += _image_group(image, settings.scar_code)
        for eye in content.finding.eyes:
            measurements += _eye_group(eye, content.study.study_instance_uid, settings.scar_code)
        items.append(_container(codes.IMAGING_MEASUREMENTS, measurements))
    items.append(_container(codes.QUALITATIVE_EVALUATIONS, _evaluations(content)))
    root = sr.ContainerContentItem(
        _coded(codes.REPORT_TITLE), is_content_continuous=False, template_id="1500"
    )
    root.ContentSequence = Sequence(items)
    return root


def _person(account: str) -> list[Dataset]:
    """Return a reviewer as an observer, after TID 1002 and 1003. Their account is their name."""
    # One component, closed with a caret as a name of one word must be.
    name = cut(clean_text(account.replace("^", " ").replace("=", " ")), LONGEST_TEXT - 1)
    person = sr.PersonObserverIdentifyingAttributes(f"{name}^")
    return list(sr.ObserverContext(sr.CodedConcept("121006", "DCM", "Person"), person))


def _identify(algorithm: Algorithm) -> list[Dataset]:
    parameters = [
        f"absent_below={algorithm.thresholds.absent_below:g}",
        f"present_from={algorithm.thresholds.present_from:g}",
    ]
    name = printable(algorithm.name) or PRODUCT
    return list(sr.AlgorithmIdentification(name, algorithm.model_hash, parameters))


def _image_group(image: ReportedImage, scar: Code) -> list[Dataset]:
    verdict = image.finding.verdict
    label = f"Image {image.sop_instance_uid}"
    frames = None
    if image.frame is not None:
        label += f" frame {image.frame}"
        frames = [image.frame] if image.sop_class_uid in MULTI_FRAME_CLASSES else None
    group = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(derived_uid(label), label),
        # Readers take "Finding = scar" as an assertion, whatever follows it.
        finding_type=_coded(scar) if verdict is ImageVerdict.PRESENT else None,
        finding_sites=[_site(codes.RETINA, image.side)],
        measurements=_score(image),
        qualitative_evaluations=[
            sr.QualitativeEvaluation(_coded(scar), _coded(codes.IMAGE_VERDICTS[verdict])),
            sr.QualitativeEvaluation(_coded(codes.QUALITY), _coded(_quality(image.finding))),
        ],
        source_images=[
            sr.SourceImageForMeasurementGroup(image.sop_class_uid, image.sop_instance_uid, frames)
        ],
    )
    return _with_reason(group, image.finding.reason)


def _score(image: ReportedImage) -> list[sr.Measurement]:
    """Return the item that gives an image's probability.

    None for an ungradable image, whose low score would read as "no scars".
    """
    probability = image.probability
    ungradable = image.finding.verdict is ImageVerdict.UNGRADABLE
    if ungradable or probability is None or not math.isfinite(probability):
        return []
    return [sr.Measurement(_coded(codes.PROBABILITY), float(probability), _coded(codes.NO_UNITS))]


def _quality(finding: ImageFinding) -> Concept:
    if finding.verdict is ImageVerdict.UNGRADABLE:
        return codes.UNUSABLE
    # Triage words it so when clear scars outrank darkness or blur.
    return codes.POOR if ", although " in finding.reason else codes.GOOD


def _eye_group(eye: EyeFinding, study_instance_uid: str, scar: Code) -> list[Dataset]:
    tracking_uid = derived_uid("eye", study_instance_uid, eye.side)
    verdict = codes.EYE_VERDICTS[eye.verdict]
    group = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(tracking_uid, EYE_LABELS[eye.side]),
        finding_sites=[_site(codes.EYE, eye.side)],
        qualitative_evaluations=[sr.QualitativeEvaluation(_coded(scar), _coded(verdict))],
    )
    return _with_reason(group, eye.reason)


def _evaluations(content: ReportContent) -> list[Dataset]:
    finding = content.finding
    pathway = finding.pathway if finding else Pathway.MANUAL_REVIEW
    imaged = {eye.side for eye in finding.eyes} if finding else set()
    items = [
        _choice(codes.FOLLOW_UP, codes.PATHWAYS[pathway]),
        _text(codes.COMMENT, summarise(finding)),
    ]
    for side in Side:
        if side in BOTH_SIDES or side in imaged:
            items.append(_text(codes.NEXT_STEPS[side], next_step(finding, side)))
    if finding and Side.UNKNOWN not in imaged:
        items += [_choice(codes.NOT_IMAGED, codes.SIDES[s]) for s in BOTH_SIDES if s not in imaged]
    written = content.created_at.astimezone(UTC)
    revision = f"Revision {content.revision} of {written:%Y-%m-%d %H:%M:%S} UTC"
    if content.revision > 1:
        revision += ", which replaces every earlier laser scar report on this study"
    return [*items, _text(codes.REVISION, f"{revision}."), _text(codes.NOTICE, NOTICE)]


def _with_reason(group: sr.MeasurementsAndQualitativeEvaluations, reason: str) -> list[Dataset]:
    container = group[0]
    container.ContinuityOfContent = "SEPARATE"
    if printable(reason):
        container.ContentSequence.append(_text(codes.REASON, reason))
    return [container]


def _site(place: Concept, side: Side) -> sr.FindingSite:
    return sr.FindingSite(_coded(place), _coded(codes.SIDES[side]) if side in BOTH_SIDES else None)


def _container(name: Concept, items: list[Dataset]) -> sr.ContentItem:
    container = sr.ContainerContentItem(
        _coded(name), is_content_continuous=False, relationship_type=CONTAINS
    )
    container.ContentSequence = Sequence(items)
    return container


def _choice(name: Concept, value: Concept) -> sr.ContentItem:
    return sr.CodeContentItem(_coded(name), _coded(value), CONTAINS)


def _text(name: Concept, value: str) -> sr.ContentItem:
    return sr.TextContentItem(_coded(name), printable(value), CONTAINS)


def _coded(concept: Concept | Code) -> sr.CodedConcept:
    return sr.CodedConcept(concept.value, concept.scheme, concept.meaning)

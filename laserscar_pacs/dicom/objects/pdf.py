"""The report on one page, as an Encapsulated PDF, for viewers that show no structured report."""

import io
import unicodedata
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from xml.sax.saxutils import escape

from PIL import Image
from pydicom import uid
from reportlab import platypus
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFError, TTFont

from laserscar_pacs.dicom.objects.own_objects import (
    PRODUCT,
    Encoded,
    encode,
    local_time,
    new_rendering,
    series_description,
)
from laserscar_pacs.errors import SettingsError
from laserscar_pacs.reporting.content import ReportContent
from laserscar_pacs.reporting.summary import NOTICE, next_step, outcome, summarise
from laserscar_pacs.rules.header import StudyHeader, spoken_name, written_date
from laserscar_pacs.rules.triage import Side, StudyFinding
from laserscar_pacs.support.captions import EYE_TITLES, EYE_VERDICTS, without_photograph

SERIES_NUMBERS_AFTER = 9600
MARGIN = 45
WIDTH = A4[0] - 2 * MARGIN - 12
NAME_NOTE = "(the name cannot be shown in this font: use the patient ID)"


def build_pdf(
    content: ReportContent, pictures: Mapping[Side, Image.Image], font_file: Path | None
) -> Encoded:
    document = _draw(content, pictures, load_font(font_file))
    dataset = new_rendering(
        uid.EncapsulatedPDFStorage, content, SERIES_NUMBERS_AFTER + content.revision
    )
    dataset.Modality = "DOC"
    dataset.SeriesDescription = series_description(content, "Laser scar triage (PDF)")
    dataset.DocumentTitle = series_description(content, "Laser scar triage")
    dataset.ConceptNameCodeSequence = []
    dataset.AcquisitionDateTime = None
    dataset.MIMETypeOfEncapsulatedDocument = "application/pdf"
    dataset.EncapsulatedDocument = document + bytes(len(document) % 2)
    dataset.EncapsulatedDocumentLength = len(document)
    return encode(dataset)


@cache
def load_font(file: Path | None) -> TTFont:
    """Register the PDF's font. The default is DejaVu Sans, which matplotlib ships."""
    if not file:
        spec = find_spec("matplotlib")
        assert spec and spec.origin
        file = Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    try:
        font = TTFont(str(file), io.BytesIO(file.read_bytes()))
    except OSError as error:
        raise SettingsError(f"setting report.font: cannot read {file}: {error.strerror}") from None
    except TTFError:
        raise SettingsError(f"setting report.font: {file} is not a TrueType font") from None
    if not _can_draw(font, NOTICE + NAME_NOTE):
        raise SettingsError(f"setting report.font: {file} lacks the Latin letters")
    pdfmetrics.registerFont(font)
    return font


def _can_draw(font: TTFont, text: str) -> bool:
    """Return whether the font can set this text correctly.

    Letters are set one by one from the left, which would garble Arabic or Devanagari.
    """
    return all(
        font.face.charToGlyph.get(ord(each))
        and unicodedata.bidirectional(each) not in ("R", "AL")
        and not unicodedata.category(each).startswith("M")
        and each != "\ufffd"
        for each in unicodedata.normalize("NFC", text)
    )


def _draw(content: ReportContent, pictures: Mapping[Side, Image.Image], font: TTFont) -> bytes:
    finding, model = content.finding, content.algorithm
    rule = platypus.HRFlowable(width="100%", spaceBefore=8, spaceAfter=10)
    story: list[platypus.Flowable] = [
        _text(font, "Laser scar triage", 18, 8),
        *_patient(font, content.study),
        rule,
        _text(font, outcome(finding), 16, 5),
        _text(font, summarise(finding), 11),
        rule,
    ]
    if finding:
        story += [_eyes(font, finding, pictures), rule]
    replaces = ", which replaces all earlier ones" if content.revision > 1 else ""
    made = f"{local_time(content.created_at, content.study):%Y-%m-%d %H:%M %z}"
    small_print = (
        f"Revision {content.revision}{replaces}. Made {made} by {PRODUCT}.",
        f"Model {model.name} ({model.model_hash[:12]}). Lines enclose suspected scars.",
        NOTICE,
    )
    story += [_text(font, line, 8) for line in small_print]

    file = io.BytesIO()
    page = platypus.SimpleDocTemplate(file, pagesize=A4, title="Laser scar triage")
    page.leftMargin = page.rightMargin = page.topMargin = page.bottomMargin = MARGIN
    page.build([platypus.KeepInFrame(WIDTH, A4[1] - 2 * MARGIN - 12, story, mode="shrink")])
    return file.getvalue()


def _patient(font: TTFont, study: StudyHeader) -> list[platypus.Paragraph]:
    who = f"ID {study.patient_id or 'not given'}"
    if study.issuer:
        who += f" ({study.issuer})"
    names = [unicodedata.normalize("NFC", spoken_name(n)) for n in study.patient_name.split("=")]
    if name := next((each for each in names if each and _can_draw(font, each)), None):
        who = f"{name}, {who}"
    elif any(names):
        who += f" {NAME_NOTE}"
    facts = (
        f"Born {written_date(study.birth_date) or 'on an unknown day'}. "
        f"Study of {written_date(study.study_date) or 'an unknown day'}, "
        f"accession {study.accession_number or 'not given'}."
    )
    return [_text(font, who, 12), _text(font, facts)]


def _eyes(
    font: TTFont, finding: StudyFinding, pictures: Mapping[Side, Image.Image]
) -> platypus.Table:
    eyes = {eye.side: eye for eye in finding.eyes}
    sides = [side for side in Side if side in eyes or side is not Side.UNKNOWN]
    width = WIDTH / len(sides)
    columns = []
    for side in sides:
        eye = eyes.get(side)
        verdict = EYE_VERDICTS[eye.verdict] if eye else without_photograph(eyes)
        column: list[platypus.Flowable] = [_text(font, f"{EYE_TITLES[side]}: {verdict}", 12, 6)]
        if side in pictures:
            column += [_picture(pictures[side], width - 12), platypus.Spacer(0, 6)]
        if eye:
            column.append(_text(font, f"{eye.reason[0].upper()}{eye.reason[1:]}."))
        columns.append([*column, _text(font, next_step(finding, side))])
    top = [("VALIGN", (0, 0), (-1, -1), "TOP"), ("LEFTPADDING", (0, 0), (-1, -1), 0)]
    return platypus.Table([columns], [width] * len(sides), style=top)


def _text(font: TTFont, words: str, size: float = 10, after: float = 3) -> platypus.Paragraph:
    drawable = (c if _can_draw(font, c) else f"<U+{ord(c):04X}>" for c in words)
    style = ParagraphStyle("", fontName=font.fontName, fontSize=size, leading=1.35 * size)
    style.spaceAfter = after
    return platypus.Paragraph(escape("".join(drawable)), style)


def _picture(picture: Image.Image, longest: float) -> platypus.Image:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=88)
    file.seek(0)
    return platypus.Image(file, longest, longest, kind="proportional", hAlign="LEFT")

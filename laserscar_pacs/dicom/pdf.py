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

from laserscar_pacs.dicom.own_objects import PRODUCT, Encoded, encode, local_time, new_object
from laserscar_pacs.dicom.report_content import ReportContent
from laserscar_pacs.dicom.summary import NOTICE, next_step, summarise
from laserscar_pacs.errors import SettingsError
from laserscar_pacs.header import spoken_name, written_date
from laserscar_pacs.triage import Side
from laserscar_pacs.words import EYE_TITLES, EYE_VERDICTS, PATHWAYS

SERIES_NUMBERS_AFTER = 9600
MARGIN = 45
WIDTH = A4[0] - 2 * MARGIN - 12
NAME_NOTE = "(the name cannot be shown in this font: go by the ID)"


def build_pdf(
    content: ReportContent, pictures: Mapping[Side, Image.Image], font_file: Path | None
) -> Encoded:
    document = _draw(content, pictures, load_font(font_file))
    dataset = new_object(
        uid.EncapsulatedPDFStorage, content, SERIES_NUMBERS_AFTER + content.revision
    )
    dataset.Modality = "DOC"
    dataset.SeriesDescription = f"Laser scar triage (PDF), revision {content.revision}"
    dataset.DocumentTitle = f"Laser scar triage, revision {content.revision}"
    dataset.ConceptNameCodeSequence = []
    dataset.AcquisitionDateTime = None
    dataset.MIMETypeOfEncapsulatedDocument = "application/pdf"
    dataset.EncapsulatedDocument = document + bytes(len(document) % 2)
    dataset.EncapsulatedDocumentLength = len(document)
    return encode(dataset)


@cache
def load_font(file: Path | None) -> TTFont:
    """The default is DejaVu Sans, which matplotlib ships."""
    if not file:
        spec = find_spec("matplotlib")
        assert spec and spec.origin
        file = Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    try:
        font = TTFont(str(file), io.BytesIO(file.read_bytes()))
    except OSError as error:
        raise SettingsError(f"setting report.font: cannot read {file}: {error.strerror}") from None
    except TTFError:
        raise SettingsError(f"setting report.font: {file} is no TrueType font") from None
    if not _can_draw(font, NOTICE + NAME_NOTE):
        raise SettingsError(f"setting report.font: {file} lacks the Latin letters")
    pdfmetrics.registerFont(font)
    return font


def _can_draw(font: TTFont, text: str) -> bool:
    """Letters are set one by one from the left, which would garble Arabic or Devanagari."""
    return all(
        font.face.charToGlyph.get(ord(each))
        and unicodedata.bidirectional(each) not in ("R", "AL")
        and not unicodedata.category(each).startswith("M")
        and each != "\ufffd"
        for each in unicodedata.normalize("NFC", text)
    )


def _draw(content: ReportContent, pictures: Mapping[Side, Image.Image], font: TTFont) -> bytes:
    def text(words: str, size: float = 10, after: float = 3) -> platypus.Paragraph:
        drawable = (c if _can_draw(font, c) else f"<U+{ord(c):04X}>" for c in words)
        style = ParagraphStyle("", fontName=font.fontName, fontSize=size, leading=1.35 * size)
        style.spaceAfter = after
        return platypus.Paragraph(escape("".join(drawable)), style)

    study, finding, model = content.study, content.finding, content.algorithm
    names = [unicodedata.normalize("NFC", spoken_name(n)) for n in study.patient_name.split("=")]
    name = next((each for each in names if each and _can_draw(font, each)), None)
    patient = f"ID {study.patient_id or 'not given'}" + (
        f" ({study.issuer})" if study.issuer else ""
    )
    eyes = {eye.side: eye for eye in finding.eyes} if finding else {}
    sides = [side for side in Side if side in eyes or side is not Side.UNKNOWN] if finding else []
    columns = []
    for side in sides:
        verdict = EYE_VERDICTS[eyes[side].verdict] if side in eyes else "Not imaged"
        column: list[platypus.Flowable] = [text(f"{EYE_TITLES[side]}: {verdict}", 12, 6)]
        if side in pictures:
            column += [_picture(pictures[side], WIDTH / len(sides) - 12), platypus.Spacer(0, 6)]
        if side in eyes:
            column.append(text(f"{eyes[side].reason[0].upper()}{eyes[side].reason[1:]}."))
        columns.append([*column, text(next_step(finding, side))])
    rule = platypus.HRFlowable(width="100%", spaceBefore=8, spaceAfter=10)
    replaces = ", which replaces all earlier ones" if content.revision > 1 else ""
    story: list[platypus.Flowable] = [
        text("Laser scar triage", 18, 8),
        text(f"{name}, {patient}" if name else f"{patient} {NAME_NOTE if any(names) else ''}", 12),
        text(
            f"Born {written_date(study.birth_date) or 'on an unknown day'}. "
            f"Study of {written_date(study.study_date) or 'an unknown day'}, "
            f"accession {study.accession_number or 'not given'}."
        ),
        rule,
        text(PATHWAYS[finding.pathway] if finding else "Withdrawn", 16, 5),
        text(summarise(finding), 11),
        rule,
    ]
    if columns:
        top = [("VALIGN", (0, 0), (-1, -1), "TOP"), ("LEFTPADDING", (0, 0), (-1, -1), 0)]
        story += [platypus.Table([columns], [WIDTH / len(sides)] * len(sides), style=top), rule]
    made = f"{local_time(content.created_at, study):%Y-%m-%d %H:%M %z}"
    story += [
        text(f"Revision {content.revision}{replaces}. Made {made} by {PRODUCT}.", 8),
        text(f"Model {model.name} ({model.model_hash[:12]}). Lines enclose suspected scars.", 8),
        text(NOTICE, 8),
    ]
    file = io.BytesIO()
    page = platypus.SimpleDocTemplate(file, pagesize=A4, title="Laser scar triage")
    page.leftMargin = page.rightMargin = page.topMargin = page.bottomMargin = MARGIN
    page.build([platypus.KeepInFrame(WIDTH, A4[1] - 2 * MARGIN - 12, story, mode="shrink")])
    return file.getvalue()


def _picture(picture: Image.Image, longest: float) -> platypus.Image:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=88)
    file.seek(0)
    return platypus.Image(file, longest, longest, kind="proportional", hAlign="LEFT")

"""The manual's other tables whose facts are in the code."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import FastAPI

from docs.tools.markdown import code, prose, table
from laserscar_pacs.config import ReportSettings, Settings
from laserscar_pacs.db.audit import Action
from laserscar_pacs.dicom.objects.report import SR_CLASSES
from laserscar_pacs.imaging.decoding import limits
from laserscar_pacs.imaging.decoding.syntaxes import DECODABLE_SYNTAXES
from laserscar_pacs.imaging.eligibility import PHOTOGRAPH_CLASSES
from laserscar_pacs.jobs.node import connect
from laserscar_pacs.jobs.prepare import prepare
from laserscar_pacs.reporting import codes
from laserscar_pacs.rules.disagreement import TABLE, Effect, Person, ReviewState
from laserscar_pacs.support.path_patterns import SIDE_WORDS
from laserscar_pacs.web import api, probes

STATES = {
    ReviewState.OPEN: "No person's answer",
    ReviewState.SCARS: '"Scars"',
    ReviewState.NO_SCARS: '"No scars"',
    ReviewState.DISPUTED: "A dispute",
    ReviewState.UNDECIDED: "A dispute that the third person could not decide",
    ReviewState.DECIDED_SCARS: '"Scars", decided',
    ReviewState.DECIDED_NO_SCARS: '"No scars", decided',
}
PEOPLE = {
    Person.AUTHOR: "The author",
    Person.PARTY: "A party",
    Person.OTHER: "Anybody else",
    Person.MASKED: "A masked reader",
}


def review_table() -> Iterator[str]:
    def word(effect: Effect) -> str:
        return "Refused" if effect in (Effect.BARRED, Effect.TOO_LATE) else effect.name.title()

    rows = [(STATES[s], PEOPLE[p], *map(word, effects)) for (s, p), effects in TABLE.items()]
    yield table(["The eye has", "Who answers", '"Scars"', '"No scars"', '"Cannot judge"'], rows)


def judged_classes() -> Iterator[str]:
    rows = [(uid.name, code(uid)) for uid in sorted(PHOTOGRAPH_CLASSES)]
    yield table(["SOP class", "UID"], rows)


def transfer_syntaxes() -> Iterator[str]:
    yield table(["Transfer syntax", "UID"], [(uid.name, code(uid)) for uid in DECODABLE_SYNTAXES])


def report_classes() -> Iterator[str]:
    rows = [(code(key), uid.name, code(uid)) for key, uid in SR_CLASSES.items()]
    yield table(["`sr_class`", "SOP class", "UID"], rows)


def report_codes() -> Iterator[str]:
    defaults = ReportSettings()
    concepts = [defaults.scar_code, defaults.procedure_code]
    for name, value in vars(codes).items():
        held = value.values() if name.isupper() and isinstance(value, dict) else [value]
        concepts += [each for each in held if isinstance(each, codes.Concept)]
    rows = {(each.meaning, code(each.value), each.scheme) for each in concepts}
    yield table(["Meaning", "Code", "Scheme"], sorted(rows))


def side_words() -> Iterator[str]:
    rows = [(side.name.title(), code(*words.split())) for side, words in SIDE_WORDS.items()]
    yield table(["Side", "Words"], rows)


def image_limits() -> Iterator[str]:
    rows = {
        "Pixels in a frame": limits.MAX_FRAME_PIXELS,
        "Pixels along one side": limits.MAX_SIDE_PIXELS,
        "Frames": limits.MAX_FRAMES,
        "Pixels in all frames": limits.MAX_TOTAL_PIXELS,
        "Bytes in a file": limits.MAX_FILE_BYTES,
        "DICOM elements, items and fragments, or JPEG segments": limits.MAX_ELEMENTS,
    }
    yield table(["Limit", "Value"], [(name, f"{value:,}") for name, value in rows.items()])


def audit_actions() -> Iterator[str]:
    yield code(*sorted(Action)) + "."


def routes() -> Iterator[str]:
    web = FastAPI()
    web.include_router(api.router)
    rows = [
        (
            code(f"{method.upper()} {path}"),
            prose(route["description"]),
            code(*(each["name"] for each in route["parameters"] if each["in"] == "query")),
        )
        for path, methods in web.openapi()["paths"].items()
        for method, route in methods.items()
    ]
    yield table(["Route", "Purpose", "Parameters"], rows)


def metrics() -> Iterator[str]:
    with TemporaryDirectory() as folder, connect(Settings(data_dir=Path(folder))) as node:
        prepare(node)
        gauges = list(probes._FromDatabase(node).collect())
    rows = [(code(each.name), code(*each._labelnames), each.documentation) for each in gauges]
    yield table(["Metric", "Labels", "Meaning"], rows)

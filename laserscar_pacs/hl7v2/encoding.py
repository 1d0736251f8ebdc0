"""Write and read HL7 v2 messages, with python-hl7 to parse and to escape."""

import hashlib
import logging
import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from datetime import datetime

import hl7

from laserscar_pacs.errors import InputError

VERSION = "2.5.1"
UTF_8 = "UNICODE UTF-8"
MAX_MESSAGE_BYTES = 256 * 1024
MAX_HEADER_BYTES = 2048
MAX_DELIMITERS = 20_000  # the parser spends about a kilobyte on each
_BEFORE_HEADER = BOM_UTF8 + b" \t\r\n"
_START = re.compile(rb"\s*+(?P<mark>\xef\xbb\xbf)?\s*+(?P<head>MSH[!-/:-@[-`{-~]{5})")
_CODECS = {"": "utf-8", "ASCII": "utf-8", UTF_8: "utf-8", "UTF-8": "utf-8"} | {
    f"8859/{part}": f"iso-8859-{part}" for part in (*range(1, 10), 15)
}

logging.getLogger("hl7").setLevel(logging.CRITICAL)  # its complaints quote the field

Components = str | Iterable[str]


def field(*repetitions: Components) -> str:
    """Return text, or its components, escaped as one field."""
    escape = hl7.Message().escape

    def escaped(text: str) -> str:  # other letters go as they are, in the declared character set
        return re.sub("[\0-\x7f]+", lambda ascii_run: escape(ascii_run[0]), text)

    parts = ([each] if isinstance(each, str) else each for each in repetitions)
    return "~".join("^".join(map(escaped, each)).rstrip("^") for each in parts)


def segment(name: str, fields: dict[int, str]) -> str:
    """Return a segment of these escaped fields, by their number in the standard."""
    first = 2 if name == "MSH" else 1  # MSH-1 is the separator itself
    numbers = range(first, max(fields) + 1)
    return "|".join([name, *(fields.get(number, "") for number in numbers)]).rstrip("|") + "\r"


def header(
    kind: Components, control_id: str, at: datetime, sender: list[str], receiver: list[str]
) -> str:
    """Return an MSH segment. `sender` and `receiver` are each an application and a facility."""
    names = dict(enumerate(map(field, [*sender, *receiver]), 3))
    rest = {7: timestamp(at), 9: field(kind), 10: field(control_id), 11: "P", 12: VERSION}
    return segment("MSH", {2: r"^~\&", **names, **rest, 18: UTF_8})


def timestamp(moment: datetime) -> str:
    return f"{moment:%Y%m%d%H%M%S%z}"


def parse(content: bytes, codec: str | None = None) -> hl7.Message:
    """Parse a message in `codec`, or else in the character set that it declares."""
    start = _START.match(content)
    if not start:
        raise InputError("it is not an HL7 message")
    if not codec:
        declared = UTF_8 if start["mark"] else value(parse_header(content), 18).upper()
        if not (codec := _CODECS.get(declared)):
            raise InputError("its character set is neither UTF-8 nor one of ISO 8859")
    try:
        head, body = start["head"].decode(codec), content[start.end() :].decode(codec)
    except UnicodeDecodeError:
        raise InputError("its text is not in the character set that MSH-18 declares") from None
    body = re.sub("[\r\n]+", "\r", body)
    if sum(map(body.count, {*head[3:], "&", "\r"})) > MAX_DELIMITERS:
        raise InputError(f"it has more than {MAX_DELIMITERS:,} delimiters")
    try:
        return hl7.parse(head + _with_plain_escapes(body, escape=head[6]))
    except (hl7.HL7Exception, AssertionError, IndexError):
        raise InputError("it is not an HL7 message") from None


def parse_header(content: bytes) -> hl7.Segment:
    """Parse only the MSH segment, which is enough to answer a message that cannot be read."""
    first = re.match(rb"[^\r\n]*", content.lstrip(_BEFORE_HEADER)[:MAX_HEADER_BYTES])
    assert first
    return parse(first[0], "latin-1").segment("MSH")


def content_digest(content: bytes) -> str:
    """Return a digest of a message without MSH-7, the time that an engine may set at each send."""
    text = re.sub(rb"[\r\n]+", b"\r", content.lstrip(_BEFORE_HEADER).rstrip())
    fields = text.split(text[3:4] or b"|", 7)
    return hashlib.sha256(b"|".join(fields[:6] + fields[7:])).hexdigest()


def _with_plain_escapes(text: str, escape: str) -> str:
    """Keep the escape sequences that stand for characters, and make plain text of any other.

    python-hl7 drops a sequence that it does not know, which would shorten an ID. It also obeys a
    formatting command that asks for a billion spaces.
    """
    mark = re.escape(escape)
    sequence = f"{mark}((?:[EFRST]|X(?:[0-9A-Fa-f]{{2}})+){mark})?"
    return re.sub(sequence, lambda found: escape + (found[1] or f"E{escape}"), text)


def segments(message: hl7.Message, *names: str) -> list[hl7.Segment]:
    """Return the segments of these names, in their order."""
    return [each for each in message if str(each[0]) in names]


def value(
    of: hl7.Segment, number: int, component: int = 1, repetition: int = 1, part: int = 1
) -> str:
    """Return a part of a component as plain text; empty if it is missing or null."""
    try:
        text: str = of.extract_field(1, number, repetition, component, part).strip()
    except (IndexError, ValueError):
        return ""
    return "" if text == '""' else text

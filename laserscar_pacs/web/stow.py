"""Receive objects by STOW-RS, streamed to disk and through the same intake as C-STORE."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from laserscar_pacs.dicom.reading.header_reader import StoredValues
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.ingest import Intake
from laserscar_pacs.net.spool import MAX_EXCESS_MEGABYTES, MEGABYTE, Spool, StoreRefusal, hand_over
from laserscar_pacs.web.access import TheNode, TokenName
from laserscar_pacs.web.stow_answer import StoreOutcome, answer

PATH = "/dicomweb/studies"
MAX_OBJECTS = 1000  # in one request
MAX_BYTES_BETWEEN = 64 * 1024  # of boundaries and headers, before each object
OTHER_STUDY = StoreRefusal(0xC409, "the object does not belong to the study in the URL")

router = APIRouter(prefix=PATH)


async def _sender(request: Request, node: TheNode, name: TokenName) -> AsyncIterator[str]:
    """Yield the name of a token that may store, holding one of the listener's number of places."""
    if name not in node.settings.web.stow_tokens:
        raise HTTPException(403, "This token is not in web.stow_tokens.")
    places: asyncio.Semaphore = request.app.state.stow_places
    if places.locked():
        raise HTTPException(
            503, "There are too many requests at once. Try again shortly.", {"Retry-After": "5"}
        )
    async with places:
        yield name


@router.post("")
@router.post("/{uid}")
async def store(
    request: Request, node: TheNode, sender: Annotated[str, Depends(_sender)]
) -> Response:
    kind, options = parse_options_header(request.headers.get("content-type"))
    inner = options.get(b"type", b"application/dicom").partition(b";")[0].strip().lower()
    if (kind.lower(), inner) != (b"multipart/related", b"application/dicom"):
        raise HTTPException(415, 'Send multipart/related; type="application/dicom".')
    if request.headers.get("content-encoding", "").strip().lower() not in ("", "identity"):
        plain = {"Accept-Encoding": "identity"}
        raise HTTPException(415, "Send the body uncompressed, with no Content-Encoding.", plain)
    if not (boundary := options.get(b"boundary")):
        raise HTTPException(400, "The content type names no boundary.")
    chunks, timeout = request.stream(), node.settings.listener.timeout_seconds
    with ExitStack() as stack:
        parts = _Parts(node, sender, request.path_params.get("uid"), stack)
        try:
            parser = MultipartParser(boundary, parts.callbacks())  # type: ignore[arg-type]
            while not parts.ended and (chunk := await asyncio.wait_for(anext(chunks), timeout)):
                await run_in_threadpool(parser.write, chunk)
                parts.count(len(chunk))
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "The request did not arrive whole.") from None
        except FormParserError:
            pass
    if not (parts.ended and parts.outcomes):
        raise HTTPException(400, "The body is empty, cut short, or not multipart. Send it again.")
    return answer(parts.outcomes, request.headers.get("accept", ""))


@dataclass
class _Parts:
    """The parts of one request. Each is spooled, and handed over as soon as it is whole."""

    node: Node
    sender: str
    study: str | None
    stack: ExitStack

    def __post_init__(self) -> None:
        self.outcomes: list[StoreOutcome] = []
        self.ended = False
        self._between = 0

    def callbacks(self) -> dict[str, object]:
        return {
            "on_part_begin": self._begin,
            "on_part_data": self._write,
            "on_part_end": self._finish,
            "on_end": lambda: setattr(self, "ended", True),
        }

    def count(self, size: int) -> None:
        """Refuse a request whose bytes go into no object."""
        self._between += size
        if self._between > MAX_BYTES_BETWEEN * (len(self.outcomes) + 1):
            raise HTTPException(413, "A part's headers are too long.")

    def _begin(self) -> None:
        if len(self.outcomes) >= MAX_OBJECTS:
            raise HTTPException(413, f"A request can hold at most {MAX_OBJECTS} objects.")
        self._limit = self.node.settings.listener.max_object_megabytes
        incoming = self.node.store.root / "incoming"
        with suppress(OSError):  # the spool then meets the same fault, and refuses the object
            incoming = self.stack.enter_context(self.node.store.workspace())
        self._spool = self.stack.enter_context(Spool(incoming, b"", self._limit))

    def _write(self, data: bytes, start: int, end: int) -> None:
        self._between -= end - start
        self._spool.write(memoryview(data)[start:end])
        if self._spool.size > (self._limit + MAX_EXCESS_MEGABYTES) * MEGABYTE:
            self._finish()
            raise HTTPException(413, f"An object is larger than {self._limit} MB.")

    def _finish(self) -> None:
        spool, sop_class, uid = self._spool, "", ""
        spool.finish()
        if not spool.refusal:
            stored = StoredValues(spool.path)
            sop_class, uid = stored.sop_class, stored.uid("SOPInstanceUID")
            if self.study not in (None, stored.uid("StudyInstanceUID")):
                spool.refusal = OTHER_STUDY
        refusal = hand_over(Intake(self.node), spool, self.sender, uid)
        self.stack.close()
        self.outcomes.append(StoreOutcome(sop_class, uid, refusal.status if refusal else None))

"""Claim queued images, run the ensemble, and store the scores."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import tee
from typing import TYPE_CHECKING

from laserscar_pacs.config import Settings
from laserscar_pacs.db import receipts, registry, scores, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.scores import FrameScore
from laserscar_pacs.db.tables import queue as queue_table
from laserscar_pacs.db.work import leases, queue
from laserscar_pacs.db.work.queue import Batch, Item
from laserscar_pacs.errors import (
    BundleError,
    DatabaseError,
    DeviceError,
    LaserscarError,
    StorageError,
)
from laserscar_pacs.imaging.decoding.compare import same_pixels
from laserscar_pacs.imaging.photograph import Photograph, read_photographs
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.filing import file_studies, supersede_resent
from laserscar_pacs.jobs.pipeline.frame_scores import score_frames
from laserscar_pacs.jobs.pipeline.image_triage import refresh_receipt
from laserscar_pacs.jobs.pipeline.stored_logits import LogitFinder
from laserscar_pacs.jobs.prepare import stored_bundle
from laserscar_pacs.model.bundle import Bundle
from laserscar_pacs.rules.triage import Defect, DefectKind
from laserscar_pacs.support.logs import describe
from laserscar_pacs.support.schedule import in_window

if TYPE_CHECKING:
    from laserscar_pacs.model.ensemble import Ensemble

log = logging.getLogger(__name__)

MAX_CRASHES = 2  # while alone, after the crash that first made it a suspect
CRASHED = Defect(DefectKind.CRASHED, "reading the image makes the software fail")
STUCK_AFTER_SECONDS = 600
BATCHES_IN_HAND = 2  # so that every core has images while a batch is claimed or committed
IMAGES_A_THREAD = 2  # in a batch; a live image waits behind the batches in hand


@dataclass(frozen=True)
class Decoded:
    """A queued image, with the photographs in its file unless stored logits settle it."""

    item: Item
    photographs: list[Photograph]
    earlier_pixels_sha256: str | None = None  # set when it is an earlier receipt, re-encoded


def load_ensemble(bundle: Bundle, settings: Settings) -> "Ensemble":
    from laserscar_pacs.model.ensemble import Ensemble

    return Ensemble(bundle, settings.worker, settings.triage)


class Scorer:
    """The worker that takes images from the queue and stores their scores."""

    def __init__(
        self,
        node: Node,
        stopping: Callable[[], bool] = lambda: False,
        load: Callable[[Bundle, Settings], "Ensemble"] = load_ensemble,
    ) -> None:
        self._node = node
        self._stopping = stopping
        self._unreleased: set[str] = set()  # lease tokens
        self._progress: dict[str, list[float]] = {}  # the moments when each batch moved
        self._loading = threading.Lock()
        self._in_decoder: set[int] = set()
        self._logits = LogitFinder(node)
        # The active model, and room for those that older studies still stand on.
        self._ensemble = lru_cache(maxsize=3)(
            lambda model_hash: load(stored_bundle(node, model_hash), node.settings)
        )
        self._degraded: str | None = None
        self._unloadable: str | None = None

    def load_active_model(self) -> None:
        """Load and try it, so that a damaged model or a useless GPU shows before any image."""
        with self._node.database.read() as tx:
            model_hash = registry.active_hash(tx)
        try:
            ensemble = self._ensemble(model_hash)
            ensemble.try_out()
        except BundleError as error:
            self._unloadable = f"{error}; add it again with `laserscar models add`"
        else:
            self._degraded = ensemble.degraded

    @property
    def notice(self) -> str | None:
        return self._unloadable or self._degraded

    @property
    def stuck(self) -> bool:
        """Whether a batch has stopped moving. Its lease would otherwise be renewed for ever."""
        batches = self._progress.copy().values()
        return any(time.monotonic() - moments[-1] > STUCK_AFTER_SECONDS for moments in batches)

    def give_up(self) -> None:
        """Free a stuck process's batches, so that no image is blamed for a hung disk or GPU."""
        if not self._in_decoder:
            self._release(*self._unreleased)

    def run(self) -> bool:
        """Score until nothing is due. Returns whether anything was."""
        self._release(*self._unreleased)
        in_hand: dict[Future[None], Batch] = {}
        worked = False
        with ThreadPoolExecutor(BATCHES_IN_HAND, "batch") as threads:
            while True:
                if self._has_room(in_hand.values()) and (batch := self._claim(bool(in_hand))):
                    self._unreleased.add(batch.token)
                    in_hand[threads.submit(self._work_on, batch)], worked = batch, True
                elif in_hand:
                    for done in wait(in_hand, return_when=FIRST_COMPLETED).done:
                        del in_hand[done]
                        done.result()
                else:
                    return worked

    def _has_room(self, in_hand: Collection[Batch]) -> bool:
        are_full = all(batch.is_full for batch in in_hand)
        return len(in_hand) < BATCHES_IN_HAND and are_full and not self._stopping()

    def _claim(self, beside_others: bool) -> Batch | None:
        worker = self._node.settings.worker
        with self._node.database.read() as tx:
            closed = worker.cron and not in_window(worker.cron, worker.timezone, tx.now)
            due = not closed and queue.any_due(tx)
        if closed and not beside_others and self._ensemble.cache_info().currsize:
            self._unload()
        if not due:
            return None
        size = worker.batch_size or IMAGES_A_THREAD * worker.thread_count
        with self._node.database.write() as tx:
            return queue.claim(tx, size, worker.lease_seconds, beside_others)

    def _unload(self) -> None:
        """Give the models' memory back, so that a GPU is free outside the worker's hours."""
        from laserscar_pacs.model.devices import release_memory

        self._ensemble.cache_clear()
        release_memory()

    def _release(self, *tokens: str) -> None:
        """Free the rows that these leases still hold.

        `run` tries again until the database is back, or an outage would pass for a crash.
        """
        for token in self._unreleased.intersection(tokens):
            with self._node.database.write() as tx:
                leases.release(tx, queue_table, token)
            self._unreleased.discard(token)

    def _work_on(self, batch: Batch) -> None:
        database, seconds = self._node.database, self._node.settings.worker.lease_seconds
        try:
            with leases.renewing(database, queue_table, batch.token, seconds):
                self._score(batch)
        except DatabaseError:
            raise
        except (LaserscarError, MemoryError) as error:
            for item in batch.items:
                self._postpone(batch, item, error)
        except Exception as error:  # treated as a crash, so that the image behind it is found
            log.exception("scoring failed", extra={"images": _uids(batch)})
            for item in batch.items:
                if item.crashes >= MAX_CRASHES:  # it was not read, so the fault is the node's
                    self._postpone(batch, item, error)
            with database.write() as tx:
                queue.abandon(tx, batch.token)
            self._unreleased.discard(batch.token)
        finally:
            self._progress.pop(batch.token, None)
            self._release(batch.token)

    def _score(self, batch: Batch) -> None:
        try:
            with self._loading:
                ensemble = self._ensemble(batch.model_hash)
        except Exception as error:  # no image is to blame
            raise DeviceError(f"the model cannot be loaded: {describe(error)}") from error
        log.debug("scoring", extra={"images": _uids(batch)})
        self._progress[batch.token] = [time.monotonic()]
        with self._node.database.read() as tx:
            object_ids = [item.object_id for item in batch.items]
            known = self._logits.reusable(tx, ensemble.bundle.manifest, object_ids)
        reused = [item for item in batch.items if item.object_id in known.objects]
        rest = [item for item in batch.items if item.object_id not in known.objects]
        decode = partial(self._decode_or_postpone, batch, ensemble.bundle.input_size)
        coming, again = tee(filter(None, ensemble.pool.map(decode, rest)))
        frames = score_frames(ensemble, (each.photographs for each in coming), known.crops)
        frames += [known.objects[item.object_id] for item in reused]
        decoded = [*again, *(Decoded(item, []) for item in reused)]
        self._degraded, self._unloadable = ensemble.degraded or self._degraded, None
        with self._node.database.write() as tx:
            kept = self._store(tx, batch, decoded, frames, ensemble.backend)
        if len(kept) == len(batch.items):
            self._unreleased.discard(batch.token)
        for item in kept:
            about = {"sop_instance_uid": item.sop_instance_uid, "model": batch.model_hash[:12]}
            log.info("scored", extra=about)

    def _decode_or_postpone(self, batch: Batch, size: int, item: Item) -> Decoded | None:
        try:
            return None if self._stopping() else self._decode(item, size)
        except DatabaseError:
            raise
        except (LaserscarError, OSError, MemoryError) as error:
            self._postpone(batch, item, error)
            return None
        finally:
            # A decoder may return after its batch has failed, and must not put it back.
            self._progress.get(batch.token, []).append(time.monotonic())

    def _decode(self, item: Item, size: int) -> Decoded:
        if item.crashes >= MAX_CRASHES:
            return Decoded(item, [Photograph(1, None, None, CRASHED)])
        if fault := self._node.store.fault(item.path, item.sha256):
            raise StorageError(fault)
        self._in_decoder.add(item.id)
        try:
            photographs = list(read_photographs(self._node.store.path(item.path), size))
        finally:
            self._in_decoder.discard(item.id)
        return Decoded(item, photographs, self._pixels_if_reencoded(item))

    def _pixels_if_reencoded(self, item: Item) -> str | None:
        """Return the pixel digest of an earlier receipt that this one only re-encodes.

        The listener decodes nothing, so it holds a study that was only recompressed.
        """
        if not item.is_resent:
            return None
        store = self._node.store
        with self._node.database.read() as tx:
            receipt = receipts.get(tx, item.object_id)
            same_uid = receipts.current_with_same_uid(tx, receipt)
        for other in same_uid:
            if (
                other.id < receipt.id
                and other.pixels_sha256 != receipt.pixels_sha256
                and other.transfer_syntax_uid != receipt.transfer_syntax_uid
                and not store.fault(other.path, other.sha256)
                and same_pixels(store.path(other.path), store.path(receipt.path))
            ):
                return other.pixels_sha256
        return None

    def _store(
        self,
        tx: Transaction,
        batch: Batch,
        decoded: Sequence[Decoded],
        frames: Sequence[list[FrameScore]],
        backend: str,
    ) -> list[Item]:
        """Store the scores of the images whose lease the batch still holds, and return those."""
        node, model = self._node, batch.model_hash
        studies.lock(tx, {each.item.study_id for each in decoded})
        pairs = zip(decoded, frames, strict=True)
        held = [(each, its) for each, its in pairs if queue.complete(tx, each.item, batch.token)]
        items = [each.item for each, _ in held]
        had_scores = scores.of_objects(tx, model, [item.object_id for item in items])
        on_model = studies.standing_on(tx, model, {item.study_id for item in items})
        shown = []
        for each, its_frames in held:
            if (item := each.item).object_id not in had_scores:
                scores.add(tx, item.study_id, item.object_id, model, backend, its_frames)
                if item.study_id in on_model:
                    shown.append(item)
        with studies.changing_all(tx, {item.study_id for item in shown}):
            for item in shown:
                refresh_receipt(node, tx, item.object_id, model)
        for each, _ in held:
            if each.earlier_pixels_sha256:
                receipts.update(tx, each.item.object_id, pixels_sha256=each.earlier_pixels_sha256)
                supersede_resent(node, tx, each.item.object_id)
                file_studies(node, tx, each.item.study_id)
        return items

    def _postpone(self, batch: Batch, item: Item, error: BaseException) -> None:
        about = {"sop_instance_uid": item.sop_instance_uid, "error": describe(error)}
        log.warning("could not score an image, and will try again", extra=about)
        with self._node.database.write() as tx:
            queue.postpone(tx, item, batch.token, describe(error))


def _uids(batch: Batch) -> list[str]:
    return [item.sop_instance_uid for item in batch.items]

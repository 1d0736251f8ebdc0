"""Query and retrieve from a PACS: C-FIND, C-MOVE and C-GET in the Study Root model."""

import socket
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from typing import Any, Literal, Self

from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.uid import UID
from pynetdicom import AE, build_context, build_role, evt
from pynetdicom.association import Association

from laserscar_pacs.config import STUDY_ATTRIBUTES, Destination
from laserscar_pacs.dicom.network.association import send_echo
from laserscar_pacs.dicom.network.search import Found, Search, SearchAnswer
from laserscar_pacs.dicom.objects.study_attributes import declare_character_set
from laserscar_pacs.dicom.reading.values import clean_date, clean_time, clean_uid
from laserscar_pacs.errors import NetworkError, RetrievalError
from laserscar_pacs.imaging.decoding.syntaxes import DECODABLE_SYNTAXES
from laserscar_pacs.imaging.eligibility import PHOTOGRAPH_CLASSES
from laserscar_pacs.imaging.quiet import silence_libraries
from laserscar_pacs.net.tls import client_context

Method = Literal["move", "get"]

FIND = UID("1.2.840.10008.5.1.4.1.2.2.1")
RETRIEVE = {"move": UID("1.2.840.10008.5.1.4.1.2.2.2"), "get": UID("1.2.840.10008.5.1.4.1.2.2.3")}
PENDING = (0xFF00, 0xFF01)
OUT_OF_RESOURCES = 0xA7  # the first byte of a status
UNKNOWN_DESTINATION = 0xA801
LOW_PRIORITY = 2
SECONDS_TO_RETRIEVE = 600  # an old study may have to come from slow storage


@dataclass(frozen=True)
class ArchivedSeries:
    """A series as an archive lists it, by the SOP Instance UIDs of its objects."""

    uid: str
    count: int | None  # of all its objects, if the archive says
    photographs: frozenset[str]  # with any whose class the archive does not give
    others: frozenset[str]
    is_whole: bool  # or else the archive may hold objects that it did not list


@dataclass(frozen=True)
class ArchivedStudy:
    """The wanted series of a study in an archive."""

    uid: str
    series: Sequence[ArchivedSeries]
    is_whole: bool  # or else the archive may hold series that it did not list


class Archive:
    """A connection to a PACS, limited to some modalities and to the attributes in `only`.

    `store` takes a Part 10 file that came by C-GET, and gives the C-STORE status.
    """

    def __init__(
        self,
        peer: Destination,
        own_ae_title: str,
        modalities: Collection[str],
        method: Method,
        store: Callable[[bytes], int],
        only: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self._peer, self.modalities, self._method, self._store = peer, modalities, method, store
        self._ae = AE(own_ae_title)
        self._ae.connection_timeout = self._ae.acse_timeout = peer.timeout_seconds
        self._ae.dimse_timeout = self._ae.network_timeout = SECONDS_TO_RETRIEVE
        self._ae.maximum_pdu_size = 1024**2
        self._open: Association | None = None
        self._is_interrupted = False
        only = only or {}
        self._study_limits = {name: only[name] for name in only if name in STUDY_ATTRIBUTES}
        self.series_limits = {name: only[name] for name in only if name not in STUDY_ATTRIBUTES}
        self._has_value: dict[str, bool] = {}  # by each attribute of `only` that was asked for
        self._longest = {"SERIES": 2, "IMAGE": 2}

    def __enter__(self) -> Self:
        silence_libraries()
        send_echo(self._peer, self._ae.ae_title)  # pynetdicom would not say why it cannot connect
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._open:
            (self._open.abort if failure else self._open.release)()

    def interrupt(self) -> None:
        """From another thread: make the request that is under way fail now, and every later one."""
        self._is_interrupted = True
        if association := self._open:
            association.abort()
            association.dimse.msg_queue.put((None, None))  # an abort of our own wakes nobody

    @property
    def unanswered(self) -> list[str]:
        """The attributes of `only` that were empty in every answer, so that nothing can match."""
        return sorted(name for name, has_value in self._has_value.items() if not has_value)

    def find_studies(self, search: Search) -> SearchAnswer:
        dates = [f"{day:%Y%m%d}" if day else "" for day in (search.since, search.until)]
        times = [f"{s // 3600:02}{s // 60 % 60:02}{s % 60:02}" for s in search.seconds or ()]
        if times:  # an archive that compares text would put 1010 before 101000
            times[0] = times[0].removesuffix("00").removesuffix("00")
        keys = {
            "StudyInstanceUID": search.study_instance_uid,
            "StudyDate": "-".join(dates) if any(dates) else "",
            "StudyTime": "-".join(times) + ".999999" if times else "",
            "PatientID": search.patient_id
            or (search.patient_prefix and f"{search.patient_prefix}*"),
            "PatientBirthDate": "",
            "AccessionNumber": search.accession or "",
            "ModalitiesInStudy": search.modality,
            "NumberOfStudyRelatedSeries": "",
        }
        rows, status = self._find("STUDY", _asking_for(self._study_limits) | keys)
        if status and not rows and status >> 8 != OUT_OF_RESOURCES:
            raise NetworkError(f"{self._peer.name} refused the search with status {status:04X}")
        found = (_found(row, self._matches(row, self._study_limits)) for row in rows)
        return SearchAnswer([each for each in found if each], cut_short=bool(status))

    def list_study(self, study: Found) -> ArchivedStudy:
        """List a study's wanted series, and no others, so that OCT volumes stay where they are."""
        uid = study.study_instance_uid
        keys = _asking_for(self.series_limits) | {
            "StudyInstanceUID": uid,
            "SeriesInstanceUID": "",
            "Modality": "",
            "NumberOfSeriesRelatedInstances": "",
        }
        rows, is_whole = self._list("SERIES", "SeriesInstanceUID", keys, study.series_count)
        if not is_whole:  # without reports and scans, the lists are shorter
            parts = [
                self._list("SERIES", "SeriesInstanceUID", keys | {"Modality": each}, None)
                for each in self.modalities
            ]
            rows |= {series: row for listed, _ in parts for series, row in listed.items()}
            is_whole = all(whole for _, whole in parts)
        if is_whole and not rows:
            raise RetrievalError("the archive lists the study, and none of its series")
        wanted = [
            self._list_series(uid, series, _count(row, "NumberOfSeriesRelatedInstances"))
            for series, row in rows.items()
            if _text(row, "Modality") in ("", *self.modalities)
            and self._matches(row, self.series_limits)
        ]
        return ArchivedStudy(uid, wanted, is_whole)

    def _list_series(self, study_uid: str, uid: str, count: int | None) -> ArchivedSeries:
        keys = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": uid}
        keys |= {"SOPInstanceUID": "", "SOPClassUID": ""}
        rows, is_whole = self._list("IMAGE", "SOPInstanceUID", keys, count)
        photographs = frozenset(
            image
            for image, row in rows.items()
            if _text(row, "SOPClassUID") in ("", *PHOTOGRAPH_CLASSES)
        )
        others = frozenset(rows) - photographs
        return ArchivedSeries(uid, count, photographs, others, is_whole and bool(rows))

    def _list(
        self, level: str, unique_key: str, keys: Mapping[str, str], count: int | None
    ) -> tuple[dict[str, Dataset], bool]:
        """Return the answers by their UIDs, and whether that is all of them.

        An archive may cut a list short and not say so. A list is whole if it reaches the archive's
        own count or, without a count, if the archive has given a longer list.
        """
        answers, status = self._find(level, keys)
        rows = {uid: row for row in answers if (uid := clean_uid(_text(row, unique_key)))}
        self._longest[level] = max(self._longest[level], len(answers))
        if count:
            return rows, len(rows) >= count
        return rows, not status and len(rows) == len(answers) < self._longest[level]

    def _matches(self, row: Dataset, limits: Mapping[str, Sequence[str]]) -> bool:
        values = {name: _text(row, _keyword(name)).casefold() for name in limits}
        for name, value in values.items():
            self._has_value[name] = bool(value) or self._has_value.get(name, False)
        return all(
            any(fnmatchcase(values[name], each.casefold().replace("[", "[[]")) for each in patterns)
            for name, patterns in limits.items()
        )

    def retrieve(self, *uids: str) -> None:
        """Fetch a study, a series or an image, named by its UID after those that it belongs to."""
        level = ("STUDY", "SERIES", "IMAGE")[len(uids) - 1]
        keys = zip(("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"), uids, strict=False)
        wanted = _identifier(level, dict(keys))
        association, model, own = self._association(), RETRIEVE[self._method], self._ae.ae_title
        if self._method == "get":
            answers = association.send_c_get(wanted, model, priority=LOW_PRIORITY)
        else:
            answers = association.send_c_move(wanted, own, model, priority=LOW_PRIORITY)
        *_, (last, _) = answers
        if "Status" not in last:
            raise RetrievalError("the archive ended the connection, or gave no answer")
        if last.Status == UNKNOWN_DESTINATION:
            raise NetworkError(
                f"{self._peer.name} does not know where {own} is: add the node's AE title, host "
                "and port in the archive"
            )
        if last.Status or last.get("NumberOfFailedSuboperations"):
            raise RetrievalError(f"not all images arrived: status {last.Status:04X}")

    def _find(self, level: str, keys: Mapping[str, str]) -> tuple[list[Dataset], int]:
        rows: list[Dataset] = []
        for status, row in self._association().send_c_find(_identifier(level, keys), FIND):
            if "Status" not in status:
                break
            if status.Status not in PENDING:
                return rows, status.Status
            if row is None:
                raise NetworkError(f"{self._peer.name} gave an answer that cannot be read")
            rows.append(row)
        raise NetworkError(
            f"{self._peer.name} ended the connection during a search, or gave no answer"
        )

    def _association(self) -> Association:
        """Return the association with the archive, opened again if it was closed during a pause."""
        if self._is_interrupted:
            raise NetworkError("the node is stopping")
        if self._open and self._open.is_established:
            return self._open
        peer, classes = self._peer, sorted(PHOTOGRAPH_CLASSES) if self._method == "get" else []
        services = {FIND: "C-FIND", RETRIEVE[self._method]: f"C-{self._method.upper()}"}
        # One context for each syntax, so that every image can come as it is stored.
        storage = [build_context(each, syntax) for each in classes for syntax in DECODABLE_SYNTAXES]
        host = peer.host or ""
        self._open = self._ae.associate(
            host,
            peer.port,
            [*map(build_context, services), *storage],
            ae_title=peer.ae_title or "",
            max_pdu=self._ae.maximum_pdu_size,
            ext_neg=[build_role(each, scp_role=True) for each in classes],
            tls_args=(client_context(peer.tls), peer.tls.server_name or host) if peer.tls else None,
            evt_handlers=[
                (evt.EVT_CONN_OPEN, _send_without_delay),
                (evt.EVT_C_STORE, lambda event: self._store(event.encoded_dataset())),
            ],
        )
        _keep_answers_from_reactor(self._open)
        accepted = {context.abstract_syntax for context in self._open.accepted_contexts}
        if refused := [name for uid, name in services.items() if uid not in accepted]:
            raise NetworkError(f"{peer.name} does not allow the node to use {' or '.join(refused)}")
        return self._open


def _keep_answers_from_reactor(association: Association) -> None:
    """Let only the thread that waits for an answer take it.

    When one request follows another at once, pynetdicom 3.0 can fail to pause its background
    thread. That thread then takes an answer and discards it, so a study would go unlisted.
    """
    take = association.dimse.get_msg

    def get_msg(block: bool = False) -> Any:
        return take(block=True) if block else (None, None)

    association.dimse.get_msg = get_msg  # type: ignore[method-assign]


def _send_without_delay(event: evt.Event) -> None:
    if (wrapper := event.assoc.dul.socket) and wrapper.socket:
        wrapper.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _identifier(level: str, keys: Mapping[str, str]) -> Dataset:
    identifier = Dataset()
    for keyword, value in {"QueryRetrieveLevel": level, **keys}.items():
        vr = dictionary_VR(keyword)
        identifier.add(DataElement(keyword, vr, value, validation_mode=config.IGNORE))
    declare_character_set(identifier)
    return identifier


def _keyword(name: str) -> str:
    """Return the DICOM keyword for an attribute's name in the settings."""
    return name.title().replace("_", "").replace("Id", "ID")


def _asking_for(names: Iterable[str]) -> dict[str, str]:
    return dict.fromkeys(map(_keyword, names), "")


def _text(row: Dataset, keyword: str) -> str:
    return str(row.get(keyword) or "").strip()


def _count(row: Dataset, keyword: str) -> int | None:
    """Return a count. Zero is none, since an archive that does not count may send that."""
    stored = row.get_item(keyword)  # as it came, since pydicom raises on a malformed number
    value = stored.value if stored is not None else ""
    text = (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip("\0 ")
    return int(text) or None if text.isdecimal() and len(text) < 10 else None


def _found(row: Dataset, is_wanted: bool) -> Found | None:
    day, time = clean_date(_text(row, "StudyDate")), clean_time(_text(row, "StudyTime"))
    if not (uid := clean_uid(_text(row, "StudyInstanceUID"))):
        return None
    return Found(
        uid,
        _text(row, "PatientID"),
        _text(row, "AccessionNumber"),
        date.fromisoformat(day) if day else None,
        int(time[:2]) * 3600 + int(time[2:4]) * 60 + int(time[4:6]) if time else None,
        clean_date(_text(row, "PatientBirthDate")),
        _count(row, "NumberOfStudyRelatedSeries"),
        is_wanted,
    )

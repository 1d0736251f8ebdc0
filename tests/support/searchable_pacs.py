"""A PACS that takes reports, and answers C-FIND and C-MOVE quickly however many studies it has."""

from collections import defaultdict
from io import BytesIO

from pydicom import Dataset, dcmread
from pynetdicom import build_context, evt, sop_class

from tests.support.peers import Pacs


class SearchablePacs(Pacs):
    """A `Pacs` that also holds photographs, and moves them to the listener at `node_port`.

    Of a search's keys it obeys the UIDs, the date and the time.
    """

    def __init__(self, port):
        super().__init__(port)
        self.node_port = None
        self._studies = defaultdict(list)  # the attributes and the bytes of each photograph
        self._classes |= {
            sop_class.StudyRootQueryRetrieveInformationModelFind,
            sop_class.StudyRootQueryRetrieveInformationModelMove,
        }

    def hold(self, content):
        """Keep a Part 10 file, as if a camera had sent it here."""
        dataset = dcmread(BytesIO(content), stop_before_pixels=True)
        attributes = {element.keyword: element.value for element in dataset}
        self._studies[dataset.StudyInstanceUID].append((attributes, content))

    def _handlers(self):
        return [*super()._handlers(), (evt.EVT_C_FIND, self._find), (evt.EVT_C_MOVE, self._move)]

    def _matching(self, query):
        named = query.get("StudyInstanceUID")
        studies = [self._studies.get(named, [])] if named else list(self._studies.values())
        ranges = {key: (query.get(key) or "").partition("-") for key in ("StudyDate", "StudyTime")}
        uids = {key: query.get(key) for key in ("SeriesInstanceUID", "SOPInstanceUID")}
        return [
            (attributes, content)
            for photographs in studies
            for attributes, content in photographs
            if all(
                low <= attributes[key] <= (high or "~") for key, (low, _, high) in ranges.items()
            )
            and all(attributes[key] == uid for key, uid in uids.items() if uid)
        ]

    def _find(self, event):
        query = event.identifier
        level = query.QueryRetrieveLevel
        key = {"STUDY": "Study", "SERIES": "Series", "IMAGE": "SOP"}[level] + "InstanceUID"
        found = defaultdict(list)
        for attributes, _ in self._matching(query):
            found[attributes[key]].append(attributes)
        for photographs in found.values():
            answer = Dataset()
            answer.update({name: photographs[0][name] for name in photographs[0] if name in query})
            if level == "STUDY":
                series = {each["SeriesInstanceUID"] for each in photographs}
                answer.NumberOfStudyRelatedSeries = len(series)
            elif level == "SERIES":
                answer.NumberOfSeriesRelatedInstances = len(photographs)
            yield 0xFF00, answer

    def _move(self, event):
        wanted = [dcmread(BytesIO(content)) for _, content in self._matching(event.identifier)]
        kinds = {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in wanted}
        options = {
            "contexts": [build_context(*each) for each in kinds],
            "evt_handlers": [(evt.EVT_CONN_OPEN, self._connected)],
        }
        yield "127.0.0.1", self.node_port, options
        yield len(wanted)
        for dataset in wanted:
            yield 0xFF00, dataset

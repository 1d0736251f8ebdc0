"""Send the result to a FHIR R4 server, under the patient whom it knows by that identifier."""

import json

from laserscar_pacs.destinations.fhir_client import FhirClient, NotFiledError, reading_answers
from laserscar_pacs.destinations.fhir_filing import file_result
from laserscar_pacs.destinations.fhir_patients import find_subject
from laserscar_pacs.destinations.fhir_resources import build_patient, build_resources, search_token
from laserscar_pacs.destinations.protocol import OutgoingResult, Sender, SendOutcome, SendResult


class FhirSender(Sender):
    """The sender for a FHIR server."""

    def compose(self, result: OutgoingResult) -> bytes:
        """Leave the patient, and the resources to replace, to be found at each attempt."""
        earlier = (json.loads(each)["entries"][-1]["resource"] for each in result.earlier_messages)
        resources = build_resources(result.report, result.settings)
        message = {
            "patient": build_patient(result.report.study),
            "entries": [{"resource": each} for each in resources],
            "issued_before": [report["issued"] for report in earlier],
            "is_first": result.report.revision == 1 and not result.earlier_messages,
        }
        return json.dumps(message).encode()

    def send(self, content: bytes) -> SendResult:
        message, server = json.loads(content), FhirClient(self.destination)
        issued_before = None if message.get("is_first") else message.get("issued_before", [])
        try:
            with reading_answers():
                subject = {"subject": {"reference": find_subject(server, message["patient"])}}
                resources = [each["resource"] | subject for each in message["entries"]]
                file_result(server, resources, issued_before)
        except NotFiledError as error:
            return error.result
        return SendResult(SendOutcome.STORED, "the server has stored each resource")

    def check(self) -> str:
        nobody = search_token("urn:laserscar-pacs:check", "nobody")
        with reading_answers():
            FhirClient(self.destination).search("Patient", {"identifier": nobody})
        return "answers a search for patients"

    def advice(self) -> str:
        return "Check the destination's url, and its authorization_file or oauth."


SENDER = FhirSender

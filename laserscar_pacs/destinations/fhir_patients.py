"""Find the one patient on a FHIR server whom a result may be filed under."""

import unicodedata
from dataclasses import replace

from laserscar_pacs.config import Destination
from laserscar_pacs.destinations.fhir_client import FhirClient, NotFiledError, creation
from laserscar_pacs.destinations.fhir_resources import GENDERS, Json
from laserscar_pacs.destinations.protocol import SendOutcome
from laserscar_pacs.rules.demographics import named_as_two_people
from laserscar_pacs.rules.patient import Patient

SEXES = {gender: sex for sex, gender in GENDERS.items()}


def find_subject(server: FhirClient, patient: Json) -> str:
    """Return the reference to the server's patient, who is first created if that is allowed."""
    [identifier] = patient["identifier"]
    if "value" not in identifier:
        raise _refusal("the study has no patient ID")
    system = _system_of(server.destination, identifier.get("assigner", {}).get("display", ""))
    patient = patient | {"identifier": [identifier | {"system": system}]}
    found = server.identified_like(patient)
    if not found and server.destination.create_patients:
        # The server may answer with a patient that it has by now, so the same checks follow.
        server.transact([creation(patient)])
        if not (found := server.identified_like(patient)):
            detail = "the server does not find the patient that it was asked to create"
            raise NotFiledError(SendOutcome.DECLINED, detail)
    return f"Patient/{_the_one(patient, found)['id']}"


def _system_of(to: Destination, issuer: str) -> str:
    default = "" if to.issuer_systems and issuer else to.patient_system
    if system := to.issuer_systems.get(issuer, default):
        return system
    raise _refusal("the settings name no system for the issuer of this patient ID")


def _the_one(ours: Json, found: list[Json]) -> Json:
    active = {each["id"]: each for each in found if _is_active(each)}
    if not found:
        raise _refusal("the server has no patient with that identifier")
    if not active:
        raise _refusal(
            "the server's patient with that identifier is inactive, or was merged into another "
            "patient"
        )
    if len(active) > 1:
        raise _refusal("the server has several patients with that identifier")
    [theirs] = active.values()
    # The server may know only the year or the month of birth.
    if "birthDate" in ours and not ours["birthDate"].startswith(theirs.get("birthDate", "")):
        raise _refusal("the server's patient with that identifier has another birth date")
    [named] = _names(ours)
    comparable = [each for each in _names(theirs) if _scripts(each) == _scripts(named)]
    if comparable and all(named_as_two_people(named, each) for each in comparable):
        raise _refusal("the server's patient with that identifier has another name")
    return theirs


def _is_active(patient: Json) -> bool:
    replaced = any(each["type"] == "replaced-by" for each in patient.get("link", []))
    return patient.get("active", True) and not replaced


def _names(patient: Json) -> list[Patient]:
    """Return a patient under each of their names, as the identity rules compare patients."""
    person = Patient.of("", sex=SEXES.get(patient.get("gender", ""), ""))
    names = ([each.get("family", ""), *each.get("given", [])] for each in patient.get("name", []))
    named = [replace(person, name="^".join(each[:3])) for each in names if any(each)]
    return named or [person]


def _scripts(person: Patient) -> set[str]:
    """Return a name's scripts. A camera often has in Latin letters what a record has in others."""
    letters = filter(str.isalpha, person.name)
    return {unicodedata.name(each, "").partition(" ")[0] for each in letters}


def _refusal(reason: str) -> NotFiledError:
    return NotFiledError(SendOutcome.REFUSED, reason)

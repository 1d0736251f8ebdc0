"""Check that a destination answers, so that an outage shows before anything has to wait."""

from contextlib import suppress
from datetime import timedelta

from laserscar_pacs.config import Destination
from laserscar_pacs.db import audit
from laserscar_pacs.db.work import contacts
from laserscar_pacs.destinations.sender import sender_for
from laserscar_pacs.errors import InputError, NetworkError, SettingsError
from laserscar_pacs.jobs.node import Node


def check_if_due(node: Node, destination: Destination) -> None:
    """Check one that has not been heard from for its `check_minutes`, or that was down."""
    if node.settings.mode == "silent" or not destination.check_minutes:
        return
    with node.database.read() as tx:
        last = contacts.by_destination(tx).get(destination.name)
        age = (
            abs(tx.now - last.tried_at) if last else timedelta.max
        )  # the clock may have been set back
    if (last and last.error) or age >= timedelta(minutes=destination.check_minutes):
        with suppress(NetworkError, SettingsError):  # it is recorded, and shown as a problem
            _check(node, destination)


def check_by_hand(node: Node, name: str, actor: str) -> None:
    """Check it now, as `doctor` does. Raises NetworkError or SettingsError unless it answers."""
    destination = next((each for each in node.settings.destinations if each.name == name), None)
    if not destination:
        raise InputError("the settings name no such destination")
    with node.database.write() as tx:
        audit.record(tx, audit.Action.DESTINATION_CHECKED, None, actor, destination=name)
    _check(node, destination)


def _check(node: Node, destination: Destination) -> None:
    try:
        sender_for(destination, node.settings.listener.ae_title).check()
    except (NetworkError, SettingsError) as error:
        with node.database.write() as tx:
            contacts.note(tx, destination.name, str(error))
        raise
    with node.database.write() as tx:
        contacts.note(tx, destination.name)

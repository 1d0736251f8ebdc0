"""Notice the results that went out under the wrong patient, whatever carried them."""

from dataclasses import replace

from laserscar_pacs.db import audit, corrections, reports, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import OutboxState
from laserscar_pacs.db.tables import ReportRow, StudyRow
from laserscar_pacs.db.tables import outbox as outbox_table
from laserscar_pacs.db.work import outbox
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.filing import rivals
from laserscar_pacs.support.progress import track


def note_misfiled_results(node: Node, tx: Transaction, study: StudyRow) -> None:
    """Make a problem of each such report, overlay, PDF or message of a locked study.

    A revision does not remove them from the wrong patient's record, so a person must.
    """
    row = outbox_table.c
    unsettled = row.state.not_in([OutboxState.MISROUTED, OutboxState.RECALLED])
    sent = outbox.find(
        tx, row.study_id == study.id, row.report_id.is_not(None), outbox.MAY_HAVE_ARRIVED, unsettled
    )
    report_ids = {each.report_id for each in sent if each.report_id}
    misfiled = {key for key in report_ids if _is_misfiled(node, tx, study, reports.get(tx, key))}
    for each in sent:
        if each.report_id in misfiled:
            outbox.update(tx, each, state=OutboxState.MISROUTED)
            audit.record(tx, audit.Action.MISROUTED, study.id, destination=each.destination)


def note_earlier_misfilings(node: Node) -> None:
    """Check each revised study. Release 0.2.0 did not notice misfiled DICOM reports."""
    with node.database.read() as tx:
        revised = outbox.studies_with_replaced_results(tx)
    for study_id in track(revised, "Checking earlier reports"):
        with node.database.write() as tx:
            studies.lock(tx, [study_id])
            note_misfiled_results(node, tx, studies.get(tx, study_id))


def _is_misfiled(node: Node, tx: Transaction, study: StudyRow, report: ReportRow) -> bool:
    """Tell whether a report's study, or a photograph that it cites, is now another patient's."""
    owners = [study]
    if cited := reports.cited_uids(tx, report.id):
        owners += reports.studies_holding(tx, cited)
        if corrections.is_withdrawn(tx, study.id):
            owners += rivals(node, tx, study)
    named = replace(studies.load_header(study.header), **report.findings["header"])
    named = corrections.corrected(tx, named, None, node.default_issuer)  # a merge misfiles nothing
    patients = (studies.load_header(owner.header) for owner in owners)
    return any(node.matcher.identifiers_conflict(named.patient, each.patient) for each in patients)

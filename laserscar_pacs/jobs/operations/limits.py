"""What `status` and `doctor` say about the acceptance limits."""

from collections.abc import Iterator

from laserscar_pacs.db import registry
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.schema import migrate
from laserscar_pacs.errors import LaserscarError
from laserscar_pacs.jobs.analysis.acceptance import LimitReading, read_acceptance
from laserscar_pacs.jobs.analysis.site_report.limits import LimitState
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.problem import Problem
from laserscar_pacs.support.captions import moment

STATE_THEM = "State your limits under [acceptance]. docs/administrator/go-live.md has the steps."


def limit_problems(node: Node, tx: Transaction) -> Iterator[Problem]:
    """Yield a problem for each limit that a live node does not meet."""
    if node.settings.mode == "live":
        for each in read_acceptance(node, tx).unmet:
            kind = "limit_not_met" if each.state is LimitState.NOT_MET else "limit_not_yet_met"
            yield Problem(kind, each.detail, _remedy(each))


def advice_on_limits(node: Node) -> Iterator[tuple[str, str, str | None]]:
    """Yield the name, the detail and any fix for each of the doctor's lines on the evidence."""
    try:
        yield from _advice(node)
    except LaserscarError:  # the checks of the model and the database have said why
        return


def _advice(node: Node) -> Iterator[tuple[str, str, str | None]]:
    from laserscar_pacs.jobs.prepare import find_site_model

    is_live, stated = node.settings.mode == "live", list(node.settings.acceptance.limits)
    if migrate.stored_revision(node.database) == migrate.REVISION:
        with node.database.read() as tx:
            found, rejected = read_acceptance(node, tx) if is_live else None, registry.rejected(tx)
        if (pinned := node.settings.worker.model) and rejected:
            bundle = find_site_model(node, pinned)
            if bundle.hash in rejected:
                detail = f"{bundle.name} was rolled back, so the node does not use it"
                yield "worker.model", detail, "Remove worker.model from the settings."
        if found and found.readings:
            for each in found.unmet:
                yield "evidence", each.detail, _remedy(each)
            if found.measured_at and not found.unmet:
                yield "evidence", f"every limit was met on {moment(found.measured_at)}", None
            return
    if is_live and stated:
        detail = (
            "the node is live, and these limits have not been measured on any patient: "
            f"{', '.join(stated)}"
        )
        yield "evidence", detail, 'Run a trial first, with mode = "silent".'
    elif is_live:
        detail = "the node is live with no acceptance limit, so nothing shows that it is safe here"
        yield "evidence", detail, STATE_THEM
    elif not stated:
        yield "acceptance limits", "none is stated for this trial", STATE_THEM


def _remedy(reading: LimitReading) -> str:
    if not reading.rate:
        return (
            "Run `laserscar models evidence` to measure the model now. A running node also "
            "measures it within minutes."
        )
    if reading.state is LimitState.NOT_MET or reading.falls_short:
        return (
            "Tell the clinical safety officer. Then run `laserscar models rollback`, or set mode "
            '= "silent".'
        )
    return 'Collect more cases. Until there are enough, consider setting mode = "silent".'

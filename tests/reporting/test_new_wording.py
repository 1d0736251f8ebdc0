from dataclasses import replace

from laserscar_pacs.reporting import summary
from laserscar_pacs.rules import eyes
from laserscar_pacs.rules.triage import Pathway


def test_a_release_that_only_rewords_a_report_sends_no_revision(sqlite_site, monkeypatch):
    site, judge = sqlite_site, eyes._judge_eye
    site.visit("P1")
    assert site.count("reports") == 1
    monkeypatch.setattr(eyes, "_judge_eye", lambda *given: replace(judge(*given), reason="new"))
    for pathway in Pathway:
        monkeypatch.setitem(summary.ACTIONS, pathway, "New words.")

    assert site.do("rescore", "--rules", "--format", "json").json == []
    with site.database.write() as tx:  # as when something makes the node look at it again
        tx.connection.exec_driver_sql("UPDATE studies SET state = 'in_progress'")
    site.settle()
    assert site.sql("SELECT DISTINCT reason FROM eye_results") == [("new",)]
    assert site.count("reports") == 1

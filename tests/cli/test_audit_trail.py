import time

from laserscar_pacs.db import audit


def test_the_trail_by_patient_user_and_time(site, monkeypatch, request):
    ours, _ = site.visit("007"), site.visit("OTHER")
    site.advance(hours=11, minutes=28)  # 23:30 UTC, and the next day in Berlin
    with site.database.write() as tx:
        audit.record(tx, audit.Action.VIEWED, 1, "ann")
        audit.record(tx, audit.Action.VIEWED, 2, "ann", visits=[])
        audit.record(tx, audit.Action.LISTED, None, "token grading", studies=[1, 2])
        audit.record(tx, audit.Action.LISTED, None, "bob", studies=[2])
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1")
        time.tzset()

        def ask(*arguments):
            rows = site.run("audit", *arguments, "--format", "json").json
            return [(row["user"], row["action"], row["patient_id"]) for row in rows]

        seen = [("ann", "viewed", "007"), ("token grading", "listed", None)]
        made = [("node", "object_received", "007")] * 2 + [("node", "report_created", "007")]
        assert ask("--patient", "007") == ask("--study", ours.study_instance_uid) == made + seen
        assert ask("--patient", "7", "--since", "2026-03-02") == seen
        assert ask("--patient", "007", "--until", "2026-03-01") == made
        assert ask("--patient", "007", "--until", "2026-03-01T23:31Z") == made + seen
        assert ask("--patient", "007", "--since", "2026-03-02 00:31") == []
        assert ask("--user", "Ann") == [seen[0], ("ann", "viewed", "OTHER")]
        assert ask("--user", "grading", "--action", "listed") == seen[1:]

    site.do("patients", "merge", "007", "NEW", "--name", "Doe^Jane")
    assert [action for _, action, _ in ask("--patient", "NEW")[3:6]] == [
        "viewed",
        "listed",
        "corrected",
    ]
    site.do("patients", "erase", "NEW", "--yes")
    assert ask("--user", "ann")[0] == ("ann", "viewed", None)
    for arguments, cause in [
        (["--patient", "NEW"], "knows no patient"),
        (["--action", "seen"], "viewed"),
        (["--since", "1/3/2026"], "2026-01-31"),
        (["--since", "2026-03-02", "--until", "2026-03-01"], "later than"),
    ]:
        ran = site.run("audit", *arguments)
        assert (ran.code, ran.out, cause in ran.err) == (2, "", True)

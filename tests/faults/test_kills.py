"""A short, seeded version of `make soak`."""

from tests.support.soak import PEERS, VICTIMS, hospital, soak


def test_killing_each_process_loses_and_doubles_nothing(tmp_path, database_url, tiny_bundle):
    with hospital(tmp_path, tiny_bundle, database_url) as site:
        account = soak(
            site, images=60, kills=len(VICTIMS), seed=int(bool(database_url)), outages=len(PEERS)
        )
        assert "was restarted" in site.node.problems()["process_died"]
        compared = site.node.status().reconciliation
    assert (compared.error, compared.images_here) == (None, 8)
    assert account.acknowledged == 60
    assert account.only_to_pacs == 6
    assert account.faults == dict.fromkeys(account.faults, 0)

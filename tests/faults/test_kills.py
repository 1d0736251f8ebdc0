"""A short, seeded version of `make soak`."""

from tests.support.live import LiveNode
from tests.support.soak import soak


def test_killing_each_process_loses_and_doubles_nothing(tmp_path, database_url, tiny_bundle, pacs):
    settings = {"database_url": database_url, "destinations": [pacs.destination()]}
    with LiveNode(tmp_path, tiny_bundle, **settings) as node:
        account = soak(node, pacs, images=60, kills=4, seed=int(bool(database_url)))
        assert "was restarted" in node.problems()["process_died"]
    assert account.acknowledged == 60
    assert account.faults == dict.fromkeys(account.faults, 0)

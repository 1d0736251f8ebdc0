import pytest

from laserscar_pacs.db.work import heartbeats
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.operations import move_database
from tests.support.peers import free_port
from tests.support.site import SCARRED, photograph, study

TO_POSTGRESQL = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


@TO_POSTGRESQL
def test_the_site_goes_on_where_it_was(sqlite_site, database_url, pacs):
    site = sqlite_site
    site.send_to(pacs)
    earlier = site.visit("Zoë", "20250101", left=SCARRED)
    site.do("studies", "review", earlier.study_instance_uid, "L", "present")
    site.receive(photograph(waiting := study("P2"), "R"))
    site.receive(photograph(study("GONE"), "R"))
    assert site.run("patients", "erase", "GONE", "--yes").code == 0
    before, file = [site.rows(level) for level in ("study", "eye", "image")], site.database.file
    site.database.close()
    content = file.read_bytes()

    assert site.run("db", "move", database_url).code == 0
    assert "holds a site already" in site.run("db", "move", database_url).err
    site.restart(database_url=database_url)
    assert [site.rows(level) for level in ("study", "eye", "image")] == before
    assert site.eyes(site.visit("Zoë"))["L"] == "present"
    assert site.study(waiting)["delivery"] == "delivered"
    assert site.sql("SELECT id FROM studies ORDER BY id") == [(1,), (2,), (4,)]
    assert file.read_bytes() == content


@TO_POSTGRESQL
def test_a_copy_that_differs_moves_nothing(sqlite_site, database_url, monkeypatch):
    sqlite_site.visit()
    with monkeypatch.context() as faulty:
        faulty.setattr(move_database, "_summary", lambda tx, _: (1, tx.is_postgresql))
        assert "differs after copying" in sqlite_site.run("db", "move", database_url).err
    assert sqlite_site.run("db", "move", database_url).code == 0


def test_a_running_node_and_another_sqlite_file_are_refused(sqlite_site, tmp_path):
    assert "PostgreSQL URL" in sqlite_site.run("db", "move", f"sqlite:///{tmp_path}/other.db").err
    with sqlite_site.database.write() as tx:
        heartbeats.beat(tx, "listener", None)
    with pytest.raises(InputError, match="stop it first"):
        move_database.move_database(
            sqlite_site.node, f"postgresql://nobody@127.0.0.1:{free_port()}/none"
        )

import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from laserscar_pacs import config
from laserscar_pacs.config import load_settings
from laserscar_pacs.errors import SettingsError

EXAMPLE = """
data_dir = "/var/lib/laserscar"
mode = "live"

[listener]
ae_title = "LASERSCAR"
host = "127.0.0.1"
port = 11112
allowed_callers = ["FUNDUS1"]

[worker]
interval_seconds = 1
device = "auto"

[triage]
study_quiet_seconds = 60
min_gradable_images = 1

[rescoring]
cron = "0 2 * * *"
timezone = "Europe/London"

[web]
host = "127.0.0.1"
port = 8080

[[destinations]]
name = "pacs"
ae_title = "PACS"
host = "pacs.example.org"
port = 104
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "node.toml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "node.toml")

    return load


def test_the_examples_values_are_the_defaults(load):
    example, defaults = load(EXAMPLE), load_settings()
    for section in ("mode", "worker", "triage", "web"):
        assert getattr(example, section) == getattr(defaults, section)
    assert example.listener.model_copy(update={"allowed_callers": ()}) == defaults.listener
    assert example.rescoring.cron == defaults.rescoring.cron


def test_a_file_from_notepad_reads_the_same(load):
    assert load(EXAMPLE.replace("\n", "\r\n"), "utf-8-sig") == load(EXAMPLE)


def test_a_variable_overrides_its_own_setting_only(load, monkeypatch):
    monkeypatch.setenv("LASERSCAR_LISTENER__PORT", "4242")
    monkeypatch.setenv("LASERSCAR_MODE", "silent")
    settings = load(EXAMPLE)
    assert (settings.listener.port, settings.mode) == (4242, "silent")
    assert settings.listener.allowed_callers == ("FUNDUS1",)


def test_a_relative_path_means_beside_the_file(load, tmp_path):
    assert load('data_dir = "data"').data_dir == tmp_path / "data"


@pytest.mark.parametrize("name", ["LASERSCAR_MOED", "LASERSCAR_LISTENER__PROT"])
def test_a_misspelt_variable_is_refused(monkeypatch, name):
    monkeypatch.setenv(name, "1")
    with pytest.raises(SettingsError, match=r"(?i)unknown setting \S*(moed|prot)"):
        load_settings()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[listener]\nprot = 1", "unknown setting listener.prot"),
        ("[listener]\nport = 70000", "listener.port"),
        ('[listener]\nhost = "0.0.0.0"', "needs allowed_callers"),
        ('[listener]\nallowed_callers = "FUNDUS1"', "should be a list"),
        ('[listener]\nae_title = "SEVENTEEN_LETTERS"', "1 to 16"),
        ('[rescoring]\ncron = "0 2 * * 0"', "weekdays by name"),
        ('[rescoring]\ncron = "nightly"', "rescoring.cron"),
        ('[rescoring]\ntimezone = "Mars/Olympus"', "rescoring.timezone"),
        ("[triage]\nstudy_quiet_seconds = nan", "study_quiet_seconds"),
        ('[[destinations]]\nname = "pacs"', "give ae_title, host and port"),
        ('[[destinations]]\nname = "a"\nurl = "http://u:secret@h/"', "authorization_file"),
        (2 * '[[destinations]]\nname = "a"\nurl = "http://h/"\n', 'two destinations are named "a"'),
        ("mode = live", "line 1"),
    ],
)
def test_a_mistake_is_named_in_one_line(load, text, cause):
    with pytest.raises(SettingsError, match=re.escape(cause)) as caught:
        load(text)
    assert "\n" not in str(caught.value)
    assert "secret" not in str(caught.value)


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs/reference/settings.md").read_text()
    sections = [
        each
        for each in vars(config).values()
        if isinstance(each, type) and issubclass(each, BaseModel)
    ]
    names = {name for section in sections for name in section.model_fields}
    assert [name for name in names if not re.search(rf"[`.\[]{name}[`.\]]", manual)] == []

import zipfile
from datetime import UTC, date, datetime

import pytest
from openpyxl import load_workbook

from laserscar_pacs.cli import output, workbook
from laserscar_pacs.errors import StorageError

TEXTS = ["007", "1E5", "1234567890123456789", "=1+1", "+1", "@A1", "#N/A", "1-2", " Åb ", "a;=b"]


def saved(file, values):
    output.write(output.Format.TABLE, ["value"], ({"value": each} for each in values), file)
    return [[cell for (cell,) in sheet.iter_rows()] for sheet in load_workbook(file)]


def test_text_stays_text_and_the_rest_keeps_its_type(tmp_path):
    file, moment = tmp_path / "a.XLSX", datetime(2026, 3, 1, 12, 30, tzinfo=UTC)
    others = {
        "a\0b\uffff": "a?b?",
        0.25: 0.25,
        True: True,
        None: None,
        float("nan"): "nan",
        moment: moment.replace(tzinfo=None),
        moment.date(): datetime.fromisoformat("2026-03-01"),
        date(1899, 1, 1): "1899-01-01",
    }
    [[_, *cells]] = saved(file, [*TEXTS, *others])
    assert [cell.value for cell in cells] == [*TEXTS, *others.values()]
    assert {(cell.data_type, cell.number_format) for cell in cells[: len(TEXTS)]} == {("s", "@")}
    with zipfile.ZipFile(file) as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")
    assert file.stat().st_mode & 0o077 == 0
    with pytest.raises(StorageError, match="cannot write"):
        saved(tmp_path / "missing" / "a.xlsx", [])


@pytest.mark.parametrize(("count", "sizes"), [(0, [1]), (2, [3]), (5, [3, 3, 2])])
def test_rows_beyond_a_sheet_go_on_the_next(tmp_path, monkeypatch, count, sizes):
    monkeypatch.setattr(workbook, "ROWS_A_SHEET", 2)
    sheets = saved(tmp_path / "a.xlsx", range(count))
    assert list(map(len, sheets)) == sizes
    assert [cell.value for sheet in sheets for cell in sheet[1:]] == list(range(count))


def test_commands_write_workbooks(sqlite_site, tmp_path):
    site, file = sqlite_site, tmp_path / "a.xlsx"
    site.visit("007")
    for command, column, value in [
        ("results --level image", "patient_id", "007"),
        ("results --history", "event", "report"),
        ("stats", "images", 2),
        ("audit", "patient_id", "007"),
    ]:
        assert site.run(*command.split(), "--output", file).code == 0
        headings, *_, last = load_workbook(file).active.values
        assert last[headings.index(column)] == value
    assert site.run("results", "--format", "json", "--output", file).code == 2

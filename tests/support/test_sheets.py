import zipfile
from datetime import date

import pytest
from openpyxl import Workbook

from laserscar_pacs.cli.sheet_options import sheet_options
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.corrections.import_treated import FIELDS
from laserscar_pacs.support.sheets import files
from laserscar_pacs.support.sheets.dates import read_dates
from laserscar_pacs.support.sheets.options import SheetOptions
from laserscar_pacs.support.sheets.reader import read_sheet
from laserscar_pacs.support.sheets.values import identifier_problem, read_sides


def sheet_of(tmp_path, text):
    (file := tmp_path / "sheet.csv").write_text(text)
    return read_sheet(file, {"day": ()}, ["day"])


@pytest.fixture
def register(tmp_path):
    """Read text, bytes, or a workbook's rows by worksheet, as a list of treated eyes."""

    def read(content, name="register.csv", **options):
        if isinstance(content, dict):
            book, name = Workbook(), "register.xlsx"
            for title, rows in content.items():
                worksheet = book.create_sheet(title)
                for row in rows:
                    worksheet.append(row)
                worksheet["A3"].number_format = "0000000"
            book.save(tmp_path / name)
        else:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sheet(tmp_path / name, FIELDS, ["patient", "eye"], SheetOptions(**options))

    return read


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["2020-04-03"], date(2020, 4, 3)),
        (["3rd May 2020"], date(2020, 5, 3)),
        (["03/03/2020"], date(2020, 3, 3)),
        (["03/04/2020", "31/01/2020", "2020-01-31"], date(2020, 4, 3)),
        (["03/04/2020", "01/31/2020"], date(2020, 3, 4)),
        (["03/04/2020", "2020-01-31"], None),
        (["03/04/2020", "31/01/2020", "01/31/2020"], None),
        (["soon", "31/01/2020"], None),
        (["03/04/20", "31/01/20"], date(2020, 4, 3)),
        (["19-06-15"], None),
        *(
            ([cell], date(2019, 6, 15))
            for cell in ("15-Jun-19", "15JUN2019", "15/6/19", "20190615", "Sat 15 June 2019 9:30")
        ),
        (["15-Jun-45"], date(1945, 6, 15)),
        (["3 Sept 2019"], date(2019, 9, 3)),
        *(([cell], date(2019, 1, 1)) for cell in ("2019", "2019.0")),
        *(([cell], date(2019, 6, 1)) for cell in ("Jun-19", "June 2019", "06/2019", "2019-06")),
        *(([cell], None) for cell in ("43631", "2019?", "before 2019", "15-Jun", "31/02/2019")),
    ],
)
def test_a_date_is_read_only_where_its_column_shows_the_order(tmp_path, cells, first):
    sheet = sheet_of(tmp_path, "\n".join(["day", *cells]))
    assert read_dates(sheet, "day", None, 2026, whole=False).get(2) == first
    assert [row for row, _ in sheet.problems] == ([] if first else [2])


def test_the_user_may_give_the_order_and_a_birth_date_must_be_whole(tmp_path):
    sheet = sheet_of(tmp_path, "day\n03/04/1960\n01/31/1960\n1960")
    assert read_dates(sheet, "day", "dmy", 2026) == {2: date(1960, 4, 3)}
    assert [row for row, _ in sheet.problems] == [3, 4]


def test_a_single_column_is_split_from_the_empty_ones_beside_it(tmp_path):
    assert sheet_of(tmp_path, "day;;\na;;").rows == {2: {"day": "a"}}


@pytest.mark.parametrize("end", ["", "\n"])
def test_the_last_row_is_read_unless_a_quote_is_left_open(tmp_path, end):
    assert sheet_of(tmp_path, f'day\n"a"{end}').rows == {2: {"day": "a"}}
    with pytest.raises(InputError, match="never closed"):
        sheet_of(tmp_path, f'day\n"a{end}')


@pytest.mark.parametrize(
    ("sides", "cells"),
    [
        ("L", ["Lt", "lt.", "Left eye", "O.S.", "LE", "Left (OS)"]),
        ("R", ["Rt", "R eye", "OD"]),
        ("RL", ["R+L", "L + R", "R&L", "Rt/Lt", "right and left", "Both eyes", "B/L", "OU"]),
        ("", ["", "R or L", "R?", "not left", "eye", "1"]),
    ],
)
def test_eyes_as_clinics_write_them(sides, cells):
    assert ["".join(read_sides(cell)) for cell in cells] == [sides] * len(cells)


@pytest.mark.parametrize(
    ("header", "used"),
    [
        ("Hospital No,Eye treated,Date of laser", [0, 1, 2]),
        ("MRN,Side,Date treated", [0, 1, 2]),
        ("Hosp. #,Eye (R/L),PRP date (dd/mm/yyyy)", [0, 1, 2]),
        ("Patient Number,Laterality,Year of laser", [0, 1, 2]),
        ("NHS Number,MRN,Patient ID,Side,Eye,Date,Date of laser", [2, 4, 6]),
    ],
)
def test_headings_as_clinics_write_them(register, header, used):
    expected = [header.split(",")[at] for at in used]
    assert register(header).headings == dict(
        zip(["patient", "eye", "treated_on"], expected, strict=True)
    )


def test_the_user_is_told_of_every_column_and_may_choose(register):
    told, text = [], "Patient,Who,Eye,Laser,Seen,\nAda,P1,R,PRP,2019,x"
    chosen = {"patient": "who", "laser": "", "treated_on": "Seen"}
    row = register(text, headings=chosen, tell=told.append).rows[2]
    assert (row["patient"], row["laser"], row["treated_on"]) == ("P1", "", "2019")
    assert told == [
        "Columns used from register.csv: 'Who' as patient, 'Eye' as eye, 'Seen' as treated_on.",
        "Columns not used: 'Patient', 'Laser', 'column 6'. "
        "To use one, give --column FIELD=HEADING.",
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_an_encoding_is_read_when_it_is_named(register, encoding):
    content = "patient;eye\r\nÖ1;R\r\n".encode(encoding)
    assert register(content, encoding=encoding).rows[2]["patient"] == "Ö1"


def test_a_workbook_reads_as_it_is_shown(register):
    rows = [
        ["Hospital No", "Eye", "Date of laser", "Laser"],
        [556677.0, "Lt", date(2019, 6, 15), True],
        [12345, " R ", 2019, 1, "a note"],
        [],
        [12345678901234567, "R"],
    ]
    sheet = register({"Notes": [["Kept by the clinic"]], "Register": rows})
    wanted = ("patient", "eye", "treated_on", "laser")
    assert [[sheet.rows[number][name] for name in wanted] for number in (2, 3)] == [
        ["556677", "Lt", "2019-06-15", "True"],
        ["0012345", "R", "2019", "1"],
    ]
    assert "rounded" in identifier_problem(sheet.rows[5]["patient"], "ID")
    assert not sheet.problems


YEARS = {year: [["patient", "eye"], [f"P{year}", "R"]] for year in ("2019", "2020")}


def test_one_of_several_worksheets_is_read_when_it_is_named(register):
    assert register(YEARS, worksheet="2020").rows[2]["patient"] == "P2020"


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("Who,Eye\nP1,R", {}, "Row 1 has 'Who', 'Eye'.*--column patient=HEADING"),
        ("MRN,Hospital No,Eye", {}, "'MRN' and 'Hospital No'"),
        ("Patient,Hospital No,Eye\nAda Example,12,R", {}, "'Patient' or 'Hospital No'"),
        ("patient,eye", {"headings": {"treated_on": "Seen"}}, "no header row with 'Seen'"),
        ("patient,eye", {"headings": {"colour": "eye"}}, "'colour' is not one of patient"),
        ("patient,eye\nÖ1,R".encode("cp1252"), {}, "--encoding cp1252"),
        ("patient,eye", {"encoding": "windows"}, "not known"),
        ("patient,eye", {"name": "old.xls"}, "save it as .xlsx"),
        ("patient,eye", {"name": "renamed.xlsx"}, "not an .xlsx workbook"),
        (YEARS, {}, "'2019' and '2020'.*--worksheet"),
        (YEARS, {"worksheet": "2021"}, "no worksheet '2021'"),
    ],
)
def test_what_is_unclear_is_refused_with_the_cure(register, content, options, cause):
    with pytest.raises(InputError, match=cause):
        register(content, **options)


def test_a_workbook_is_measured_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1024**2)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("sheet.xml", bytes(2 * 1024**2))
    with pytest.raises(InputError, match="more than 1 MB"):
        read_sheet(tmp_path / "big.xlsx", FIELDS, ["patient"])


@pytest.mark.parametrize("columns", [["MRN"], ["eye=Side", "Eye=Laterality"]])
def test_a_malformed_column_option_is_refused(columns):
    with pytest.raises(InputError, match="--column"):
        sheet_options(columns, "utf-8", None)


@pytest.mark.parametrize(
    ("cell", "cause"), [("P1\nP2", "line break"), ("P\0", "NUL"), ("9" * 300, "longer than")]
)
def test_an_id_that_no_image_could_have_is_a_problem(cell, cause):
    assert cause in identifier_problem(cell, "ID")

from dataclasses import replace

import pytest

from laserscar_pacs.errors import InputError
from laserscar_pacs.rules.triage import Side
from laserscar_training.data.labels import read_labels

CLEAN = "file,laser,patient,eye\neyes/a.jpg,1,007,R\neyes/b é.jpg,0,8,L\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "eyes").mkdir()
    for name in ("a.jpg", "b é.jpg"):
        (tmp_path / "eyes" / name).touch()

    def read(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return read_labels(tmp_path / "labels.csv")

    return read


def test_a_clean_file(read, tmp_path):
    first, second = read(CLEAN)
    assert (first.row, first.path, first.laser) == (2, tmp_path / "eyes/a.jpg", True)
    assert (first.patient, first.eye, first.by_model) == ("007", Side.RIGHT, False)
    assert (second.row, second.laser, second.eye) == (3, False, Side.LEFT)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("file,laser,patient,eye", ' File ,"LASER", Patient ID,Eye'),
        CLEAN.replace(",1,", ",Yes,").replace(",0,", ",no,"),
        CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",0.0,"),
        CLEAN.replace(",R", ",OD").replace(",L", ",left"),
        "\ufeff" + CLEAN,
        "Laser audit, spring;;;\n;;;\n" + CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN + "file,laser,patient,eye\n",
    ],
)
def test_spreadsheet_habits_give_the_clean_result(read, text):
    assert [replace(x, row=0) for x in read(text)] == [replace(x, row=0) for x in read(CLEAN)]


def test_every_problem_is_listed_with_its_spreadsheet_row(read):
    text = (
        "Title\nfile,laser,eye,split,mask\n"
        "gone.jpg,1\n\neyes/a.jpg,maybe\neyes/a.jpg,,both,dev,no.png\n,1\neyes/a.jpg,1,,,,extra\n"
    )
    with pytest.raises(InputError) as raised:
        read(text)
    assert [line.strip().split(";")[0] for line in str(raised.value).splitlines()[1:]] == [
        "row 3: file 'gone.jpg' does not exist",
        "row 5: laser is 'maybe'",
        "row 6: mask 'no.png' does not exist",
        "row 6: laser is ''",
        "row 6: eye is 'both'",
        "row 6: split is 'dev'",
        "row 7: no file is named",
        "row 8: it has more cells than the header",
    ]


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("", "utf-8", "no header row"),
        ("image,label\na,1\n", "utf-8", "no header row"),
        ("file,laser\n", "utf-8", "lists no images"),
        ("file,laser,Laser\n", "utf-8", "more than one column that could be 'laser'"),
        (CLEAN, "cp1252", "CSV UTF-8"),
        (CLEAN, "utf-16", "CSV UTF-8"),
    ],
)
def test_an_unusable_file_is_refused_with_the_cause(read, text, encoding, cause):
    with pytest.raises(InputError, match=cause):
        read(text, encoding)


@pytest.mark.parametrize(
    "header", ["file,laser,MRN,Side", "Filename,Laser,Patient Number,Laterality"]
)
def test_a_clinics_headings_give_the_clean_result(read, header):
    assert read(CLEAN.replace("file,laser,patient,eye", header)) == read(CLEAN)


def test_two_spellings_of_an_id_are_one_patient(read):
    ids = ["ab77", "AB 77", "0012", "12.0", "13", ""]
    labels = read("file,laser,patient\n" + "".join(f"eyes/a.jpg,1,{each}\n" for each in ids))
    assert [label.patient for label in labels] == ["ab77", "ab77", "0012", "0012", "13", ""]


def test_diabetic_lesions_are_yes_no_or_unknown(read):
    text = "file,laser,DR lesions\neyes/a.jpg,1,Yes\neyes/a.jpg,0,0\neyes/a.jpg,0,\n"
    assert [label.dr_lesions for label in read(text)] == [True, False, None]
    with pytest.raises(InputError, match="row 2: dr_lesions is 'R2'; write yes, no or nothing"):
        read(text.replace("Yes", "R2"))


def test_model_labels_are_marked(read):
    labels = read("file,laser,Label By\neyes/a.jpg,1,Model\neyes/a.jpg,1,published\n")
    assert [label.by_model for label in labels] == [True, False]

from datetime import date

import pytest

from laserscar_pacs.errors import InputError
from laserscar_pacs.support.sheets import read_sheet


def sheet_of(tmp_path, text):
    (file := tmp_path / "sheet.csv").write_text(text)
    return read_sheet(file, {"day": ()}, ["day"])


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
    ],
)
def test_a_date_is_read_only_where_its_column_shows_the_order(tmp_path, cells, first):
    sheet = sheet_of(tmp_path, "\n".join(["day", *cells]))
    assert sheet.dates("day").get(2) == first
    assert [row for row, _ in sheet.problems] == ([] if first else [2])


@pytest.mark.parametrize("end", ["", "\n"])
def test_the_last_row_is_read_unless_a_quote_is_left_open(tmp_path, end):
    assert sheet_of(tmp_path, f'day\n"a"{end}').rows == {2: {"day": "a"}}
    with pytest.raises(InputError, match="never closed"):
        sheet_of(tmp_path, f'day\n"a{end}')

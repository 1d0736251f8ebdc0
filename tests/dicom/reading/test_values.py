import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import config
from pydicom.valuerep import validate_value

from laserscar_pacs.dicom.reading import values

quick = settings(max_examples=150)


@pytest.mark.parametrize(
    ("clean", "tidy", "untidy"),
    [
        (values.clean_date, "19600102", ["19600102", "1960-01-02", "1960.01.02", " 1960/01/02\0"]),
        (values.clean_date, "", ["00000000", "19600230", "01/02/1960", "01021960", "600102"]),
        (values.clean_date, "", ["1960", "1960-0102", "99991231", "19600101-19600102"]),
        (values.clean_time, "090500", ["0905", "09:05", "9:05:00", "090500."]),
        (values.clean_time, "100000", ["10"]),
        (values.clean_time, "101010.123456", ["101010.123456", "10:10:10.1234567"]),
        (values.clean_time, "235959", ["235960"]),
        (values.clean_time, "", ["240000", "106000", "905", "9:05 PM", "10:1010", "101010+0100"]),
        (values.clean_sex, "M", ["M", "m", "Male", "MALE "]),
        (values.clean_sex, "F", ["F", "female"]),
        (values.clean_sex, "O", ["O", "Other"]),
        (values.clean_sex, "", ["U", "Unknown", "1", "W", "H", ""]),
        (values.clean_offset, "+0530", ["+0530", "+05:30"]),
        (values.clean_offset, "-0030", ["-0030"]),
        (values.clean_offset, "+0000", ["+0000", "-0000"]),
        (values.clean_offset, "", ["0100", "+1500", "-1201", "+0160", "UTC"]),
    ],
)
def test_only_what_is_beyond_doubt_is_normalised(clean, tidy, untidy):
    assert [clean(text) for text in untidy] == [tidy] * len(untidy)


@pytest.mark.parametrize(
    ("clean", "vr", "alphabet"),
    [
        (values.clean_text, "LO", st.characters()),
        (values.clean_name, "PN", "ab ^=\\\0\n\ud800é"),
        (values.clean_time, "TM", "012569:."),
    ],
)
@quick
@given(data=st.data())
def test_any_text_becomes_valid_and_then_stays_as_it_is(clean, vr, alphabet, data):
    tidy = clean(data.draw(st.text(alphabet)) * data.draw(st.sampled_from([1, 30])))
    validate_value(vr, tidy, config.RAISE)
    assert not values.UNPRINTABLE.search(tidy)
    assert clean(tidy) == tidy


@quick
@given(st.lists(st.lists(st.sampled_from(b"1a \0\t\\/?#\xc3\xa9\xff"), max_size=4).map(bytes)))
def test_identifiers_are_equal_only_if_they_differ_in_padding(stored):
    cleaned = {values.clean_identifier(value.decode(errors="replace"), value) for value in stored}
    assert len(cleaned) == len({value.rstrip(b"\0 ").lstrip(b" ") for value in stored})
    assert not any(values.UNPRINTABLE.search(text) for text in cleaned)


@pytest.mark.parametrize(
    ("readings", "texts"),
    [
        (["19600325"], ["19600325", "25.03.1960", "25031960", "3/25/1960", "25-Mar-1960"]),
        (["19600303"], ["03/03/1960", "3 March 1960"]),
        (["19600304", "19600403"], ["04/03/1960", "04031960", "4.3.1960"]),
        ([], ["", "00000000", "25/03/60", "31/02/1960", "31 Feb 1960", "13/13/1960"]),
    ],
)
def test_the_days_that_a_birth_date_can_mean(readings, texts):
    assert [values.date_readings(text) for text in texts] == [readings] * len(texts)

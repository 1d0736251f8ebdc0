from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.identity import (
    identities_conflict,
    likeness,
    likeness_to_listed,
    merge_headers,
    same_patient,
    without_placeholder,
)

headers = st.builds(
    StudyHeader,
    st.just("1.2"),
    patient_id=st.sampled_from(["", "1", "01"]),
    issuer=st.sampled_from(["", "A", "B"]),
    patient_name=st.sampled_from(["", "Ann", "Bea"]),
    birth_date=st.sampled_from(["", "19600101", "19700101"]),
)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (("1", "", "Ann", "19600101"), ("1", "A", "Anne", ""), True),
        (("1", "", "Ann", ""), ("1", "B", "Ann", ""), False),
        (("1", "A", "Ann", "19600101"), ("1", "A", "Ann", "19600102"), False),
        (("1", "A", "Ann", ""), ("01", "A", "Ann", ""), False),
        (("", "A", "Ann", "19600101"), ("", "A", "Ann", "19600101"), False),
    ],
)
def test_the_same_patient(one, other, same):
    assert same_patient(StudyHeader("1.2", *one), StudyHeader("1.3", *other), "A") is same


def test_without_an_id_two_names_are_two_people():
    ann, bea = (StudyHeader("1.2", patient_name=name) for name in ("Ann", "Bea"))
    assert identities_conflict(ann, bea, "")
    assert not identities_conflict(ann, ann, "")


@given(headers, headers)
def test_conflict_is_mutual_and_a_merge_of_one_patient_is_that_patient(one, other):
    conflict = identities_conflict(one, other, "A")
    assert conflict == identities_conflict(other, one, "A")
    if not conflict:
        merged = merge_headers([one, other])
        assert not any(identities_conflict(merged, each, "A") for each in (one, other))


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("AB77", "ab77", "perhaps"),
        *(
            ("556677", each, "perhaps")
            for each in ("556 677", "556677.0", "00556677", "556\xa0677")
        ),
        ("0012345", "'0012345", "perhaps"),
        ("0012345", '="0012345"', "perhaps"),
        ("556677", "5566770", "other"),
        ("A01", "A1", "other"),
        ("", "", "other"),
    ],
)
def test_ids_that_nearly_match(one, other, alike):
    assert likeness(StudyHeader("", one), StudyHeader("", other), "") == alike


@pytest.mark.parametrize(
    ("name", "sex", "alike"),
    [
        ("Married^Zoë", "F", "same"),
        ("MUELLER^ZOEY", "", "same"),
        ("Zoe^Muller", "F", "same"),
        ("Mrs Zoë Married", "F", "same"),
        ("Married^Z.", "F", "same"),
        ("Müller^Zoë^Ann", "M", "same"),
        ("Müller", "M", "same"),
        ("", "M", "same"),
        ("ミュラー^ゾエ=Muller^Zoe", "F", "same"),
        ("Müller^Ben", "M", "perhaps"),
        ("Müller^Zoel", "M", "perhaps"),
        ("Sample^Zoë", "M", "perhaps"),
        ("Sample^Bea", "F", "perhaps"),
        ("Bea Sample", "", "perhaps"),
        ("SAMPLE, BEA", "", "perhaps"),
    ],
)
def test_two_of_family_name_given_name_and_sex_must_change(name, sex, alike):
    zoe = StudyHeader("", "1", patient_name="Müller^Zoë", sex="F")
    other = replace(zoe, patient_name=name, sex=sex)
    assert likeness(zoe, other, "") == likeness(other, zoe, "") == alike


@pytest.mark.parametrize(
    ("born", "alike"), [("19600304", "same"), ("19600403", "same"), ("19710304", "perhaps")]
)
def test_an_ambiguous_birth_date_still_tells_people_apart(born, alike):
    ambiguous = StudyHeader("", "1", ambiguous_birth_dates="19600304 19600403")
    assert likeness(ambiguous, StudyHeader("", "1", birth_date=born), "") == alike


@pytest.mark.parametrize(
    ("issuer", "alike"), [("NHS", "same"), ("nhs", "perhaps"), ("", "perhaps"), ("B", "other")]
)
def test_a_register_may_leave_out_the_issuer(issuer, alike):
    assert (
        likeness_to_listed(StudyHeader("", "1", "NHS"), StudyHeader("", "1", issuer), "") == alike
    )


@pytest.mark.parametrize(("sent", "meant"), [("0", ""), ("000", ""), ("Unknown", ""), ("10", "10")])
def test_a_placeholder_is_no_id(sent, meant):
    assert without_placeholder(StudyHeader("", sent), ["0", "UNKNOWN"]).patient_id == meant

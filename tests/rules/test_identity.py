import pytest
from hypothesis import given
from hypothesis import strategies as st

from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.identity import identities_conflict, merge_headers, same_patient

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

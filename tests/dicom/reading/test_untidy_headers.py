"""From the stored bytes, through the header, to the report."""

import logging

import pytest

from laserscar_pacs.dicom.objects.report_reader import read_report
from laserscar_pacs.dicom.reading.header_reader import read_file_header
from tests.support.raw_dicom import write
from tests.support.reports import parse, report_on
from tests.support.untidy import UNTIDY


@pytest.mark.parametrize(("stored", "expected"), UNTIDY.values(), ids=UNTIDY)
def test_the_report_is_for_the_right_patient_and_nothing_is_logged(
    tmp_path, caplog, recwarn, stored, expected
):
    caplog.set_level(logging.DEBUG)
    encoded = report_on(read_file_header(write(tmp_path, **stored)))
    assert not recwarn.list
    assert not any(text in caplog.text for text in ("P-0042", "Example", "ller^", "Doe^", "ACC7"))
    report = parse(encoded)
    expected = {"PatientID": "P-0042", "StudyInstanceUID": "2.25.100"} | expected
    assert {keyword: report.get(keyword) for keyword in expected} == expected


@pytest.mark.filterwarnings("ignore:The value length")  # on reading the report back
@pytest.mark.parametrize("patient_id", ["7" * 70, "12\\34", "12\\\u3000", "12\u00a0", "0012"])
def test_a_patient_id_goes_out_as_it_came_even_if_dicom_forbids_it(tmp_path, patient_id):
    path = write(tmp_path, SpecificCharacterSet="ISO_IR 192", PatientID=patient_id.encode())
    report = parse(report_on(read_file_header(path)))
    assert read_report(report).patient_id == patient_id


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_uids_with_leading_zeros_are_repeated_exactly(tmp_path):
    uids = {"StudyInstanceUID": "1.02.3", "SeriesInstanceUID": "1.02.4", "SOPInstanceUID": "1.00.5"}
    report = parse(report_on(read_file_header(write(tmp_path, **uids))))
    (study,) = report.CurrentRequestedProcedureEvidenceSequence
    (series,) = study.ReferencedSeriesSequence
    assert report.StudyInstanceUID == study.StudyInstanceUID == "1.02.3"
    assert series.SeriesInstanceUID == "1.02.4"
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == "1.00.5"

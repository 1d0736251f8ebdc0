from tests.support.command import laserscar
from tests.support.photographs import as_dicom, healthy_eye, save
from tests.support.site import read


def test_the_users_own_files_each_get_a_report_or_a_reason(tmp_path, tiny_bundle):
    photographs = tmp_path / "photographs"
    photographs.mkdir()
    save(healthy_eye(400), photographs / "eye.jpg")
    save(as_dicom(healthy_eye(400), PatientID="OWN", ImageLaterality="L"), photographs / "eye.dcm")
    save(b"not a picture", photographs / "broken.png")
    env = {
        "LASERSCAR_WORKER__MODEL": str(tiny_bundle),
        "LASERSCAR_DATA_DIR": str(tmp_path / "site"),
    }

    ran = laserscar("demo", photographs, "--out", tmp_path / "out", env=env)
    assert ran.code == 0, ran.err
    reports = {file: read(file.read_bytes()) for file in (tmp_path / "out").glob("*/*.dcm")}
    assert sorted(side for report in reports.values() for side in report.eyes) == ["L", "U"]
    for file, report in reports.items():
        assert str(file) in ran.out
        assert report.sentence in ran.out
    assert "|ORU^R01^ORU_R01|" in ran.out and len(list((tmp_path / "out").glob("*/*.hl7"))) == 2
    assert "Not sent: it cannot be read" in ran.out
    assert not (tmp_path / "site").exists()

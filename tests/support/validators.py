"""Three independent validators. Any complaint that is not known to be harmless fails."""

import re
import subprocess
from pathlib import Path

import pytest

PIXELMED_JAR = Path("/usr/share/java/pixelmed.jar")
JAVA_OPTIONS = [
    # PixelMed's rules exceed Java's default limits on XPath expressions.
    "-Djdk.xml.xpathExprOpLimit=0",
    "-Djdk.xml.xpathExprGrpLimit=0",
    "-Djdk.xml.xpathTotalOpLimit=0",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
]
DCIODVFY_HARMLESS = re.compile(
    r"\w+$"  # the name of the object's class
    r"|Warning - Unrecognized defined term <99LASERSCAR>"
    # These two describe what the camera sent, which a report has to repeat.
    r"|Warning - Missing attribute or value that would be needed to build DICOMDIR"
    r"|Warning - Value dubious for this VR .* Retired Person Name form"
)
DSRDUMP_HARMLESS = re.compile(r"W: The VR checker does not support .* ISO_IR 192")
PIXELMED_HARMLESS = re.compile(
    r"Found \w+ IOD|Found Root Template TID_1500|(IOD|Root Template) [Vv]alidation [Cc]omplete"
    r"|Warning: .*Content Item not in template"
)


def assert_valid_reports(program, paths):
    """`program` is the fixture. Pass all the files at once: Java starts slowly."""
    assert_valid_objects(program, paths)
    assert_readable_reports(program, paths)
    assert_reports_follow_template(program, paths)


def assert_valid_objects(program, paths):
    assert paths
    for path in paths:
        result = _run(program("dciodvfy"), path)
        _assert_only(DCIODVFY_HARMLESS, result.stderr + result.stdout, path)
        assert result.returncode == 0, path


def assert_readable_reports(program, paths):
    for path in paths:
        result = _run(program("dsrdump"), path)
        _assert_only(DSRDUMP_HARMLESS, result.stderr, path)
        assert result.returncode == 0, path


def assert_reports_follow_template(program, paths):
    for path, output in zip(paths, _run_pixelmed(program, paths), strict=True):
        _assert_only(PIXELMED_HARMLESS, output, path)
        # It exits with 0 whatever it finds, even when it gives up.
        assert "Found Root Template TID_1500" in output, output
        assert "IOD validation complete" in output, output


def _run_pixelmed(program, paths):
    if not PIXELMED_JAR.exists():
        pytest.skip("needs PixelMed")
    java = [program("java"), *JAVA_OPTIONS, "-cp", PIXELMED_JAR]
    if "jdk.compiler" not in _run(java[0], "--list-modules").stdout:  # a runtime without a compiler
        return [_run(*java, "com.pixelmed.validate.DicomSRValidator", p).stdout for p in paths]
    result = _run(*java, Path(__file__).with_name("ValidateReports.java"), *paths)
    assert result.returncode == 0, result.stderr
    return re.split(r"^=== .*$", result.stdout, flags=re.MULTILINE)[1:]


def _assert_only(harmless, output, path):
    complaints = [line for line in output.splitlines() if line and not harmless.match(line)]
    assert not complaints, "\n".join([str(path), *complaints])


def _run(*command):
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=900)

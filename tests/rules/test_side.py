import pytest
from pydicom import Dataset

from laserscar_pacs.imaging.eligibility import read_side
from laserscar_pacs.rules.side import described_side


def dataset(**attributes):
    made = Dataset()
    made.update(attributes)
    return made


def frames(*sides):
    return [dataset(FrameAnatomySequence=[dataset(FrameLaterality=side)]) for side in sides]


@pytest.mark.parametrize(
    ("attributes", "side"),
    [
        ({"SharedFunctionalGroupsSequence": frames("R")}, "R"),
        ({"ImageLaterality": "L", "SharedFunctionalGroupsSequence": frames("R")}, "U"),
        ({"ImageLaterality": "L", "PerFrameFunctionalGroupsSequence": frames("L", "L")}, "L"),
        ({"ImageLaterality": "L", "PerFrameFunctionalGroupsSequence": frames("L", "R")}, "U"),
        ({"ImageLaterality": "L", "FrameLaterality": "B"}, "U"),
        ({"ImageLaterality": ["R", "L"], "Laterality": "R"}, "U"),
        ({"ImageLaterality": "R", "Laterality": ["R", "L"]}, "U"),
        ({"ImageLaterality": "R", "SeriesDescription": "Color OS"}, "U"),
        ({"ImageLaterality": "R", "ProtocolName": "Left macula"}, "U"),
        ({"ImageLaterality": "R", "SeriesDescription": "Color OD"}, "R"),
        ({"ImageLaterality": "R", "SeriesDescription": "Color OD/OS"}, "R"),
        ({"SeriesDescription": "Color OS"}, "U"),
    ],
)
def test_a_conflict_anywhere_in_the_header_means_unknown(attributes, side):
    assert read_side(dataset(**attributes)) == side


@pytest.mark.parametrize(
    ("side", "texts"),
    [
        ("L", ["OS", "color_os_45", "Left Eye", "FundusLeft", "LE disc", "O.S.", "OS1", "Color L"]),
        ("R", ["OD", "(R)", "Rt macula", "right", "RE", "RE-45", "RE-Macula"]),
        (None, ["", "Photos", "OU", "R/L", "Both, left first", "Bright", "Post-op", "R-free"]),
        (
            None,
            ["OD centred", "Re-take", "Re-scan", "ReTake", "Stereo L", "Stereo pair right", "R/G"],
        ),
    ],
)
def test_the_eye_that_a_description_names(side, texts):
    assert {text: described_side(text) for text in texts} == dict.fromkeys(texts, side)

from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw

from laserscar_pacs.imaging.outlines import trace

BOX = (1 / 6, 0, 5 / 6, 1)


def scar_map(suspected):
    cells, file = np.zeros((24, 24), np.float16), BytesIO()
    cells[suspected] = 0.9
    np.save(file, cells)
    return file.getvalue()


def retina(*spots):
    picture = Image.new("RGB", (900, 600))
    ImageDraw.Draw(picture).circle((450, 300), 300, (200, 90, 40))
    for spot in spots:
        ImageDraw.Draw(picture).circle(spot, 10, (190, 130, 80))
    return picture


def test_each_spot_is_outlined_by_itself_and_only_where_the_map_suspects_scars():
    spots, elsewhere = [(250, 250), (250, 320), (310, 280)], (600, 300)
    found = trace(scar_map(np.s_[7:16, 1:9]), BOX, retina(*spots, elsewhere))
    in_pixels = [np.multiply(outline, (900, 600)) for outline in found]
    around_spots = [each for each in in_pixels if np.ptp(each, axis=0).max() < 32]
    for spot in spots:
        assert min(np.hypot(*(each.mean(axis=0) - spot)) for each in around_spots) < 3
    assert max(each[:, 0].max() for each in in_pixels) < 400


def test_a_suspicion_is_outlined_even_where_the_picture_shows_nothing():
    for picture in (retina(), Image.new("RGB", (900, 600))):
        assert trace(scar_map(np.s_[10, 10]), BOX, picture)
    assert trace(scar_map(np.s_[:0]), BOX, retina()) == []

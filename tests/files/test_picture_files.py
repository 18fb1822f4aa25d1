"""Pictures are read as they look, whole, and written back with their axes and pixel size."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from certest.files import picture_formats
from certest.files.picture_formats import read_picture, write_picture

COLOUR = np.random.default_rng(0).integers(0, 256, (6, 7, 3), dtype=np.uint8)
GREY = COLOUR[..., 0]
DEEP = 257 * GREY.astype(np.uint16)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.tif"


def rewritten(path):
    write_picture(copy := path.with_name("out.tif"), read_picture(path))
    return tifffile.TiffFile(copy)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (DEEP.astype(">u2"), {}),
        (DEEP / 7, {"compression": "zlib"}),
        (np.dstack([DEEP] * 3), {"photometric": "rgb"}),
        (np.stack([DEEP] * 3), {"photometric": "rgb", "planarconfig": "separate"}),
        (np.stack([DEEP] * 4), {"photometric": "minisblack"}),
        (np.dstack([DEEP] * 2), {"photometric": "minisblack", "planarconfig": "contig"}),
        (np.tile(DEEP, (2, 3, 1, 1)), {"imagej": True, "metadata": {"axes": "ZCYX"}}),
    ],
)
def test_values_and_axes_are_kept(path, values, options):
    tifffile.imwrite(path, values, **options)
    assert np.array_equal(read_picture(path).values, values)
    assert not read_picture(path).has_opacity
    with tifffile.TiffFile(path) as given, rewritten(path) as copy:
        assert np.array_equal(copy.asarray(), values)
        assert copy.series[0].axes == given.series[0].axes
        assert copy.pages[0].photometric == given.pages[0].photometric


@pytest.mark.parametrize("values", [COLOUR, DEEP])
def test_lzw_compression_is_read(path, values):
    Image.fromarray(values).save(path, compression="tiff_lzw")
    assert np.array_equal(read_picture(path).values, values)


def test_the_pixel_size_of_an_ome_file_is_kept(path):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 0.11, "PhysicalSizeZ": 0.3}
    tifffile.imwrite(path, np.stack([DEEP] * 5), ome=True, metadata=metadata)
    with rewritten(path) as copy:
        assert copy.series[0].axes == "ZYX"
        assert 'PhysicalSizeX="0.11"' in copy.ome_metadata
        assert 'PhysicalSizeZ="0.3"' in copy.ome_metadata


def test_one_file_of_an_ome_set_gives_its_own_pages(path):
    tifffile.imwrite(path, np.stack([DEEP] * 5), ome=True, metadata={"axes": "ZYX"})
    larger_set = tifffile.tiffcomment(path).replace('SizeZ="5"', 'SizeZ="9"')
    tifffile.tiffcomment(path, larger_set)
    assert np.array_equal(read_picture(path).values, [DEEP] * 5)


@pytest.mark.parametrize("first", [DEEP, np.stack([DEEP] * 2)])
def test_appended_pages_are_read_and_thumbnails_are_not(path, first):
    tifffile.imwrite(path, first)
    tifffile.imwrite(path, GREY[:2, :2], append=True, subfiletype=1)
    tifffile.imwrite(path, DEEP + 1, append=True)
    assert np.array_equal(read_picture(path).values, [*first.reshape(-1, 6, 7), DEEP + 1])
    tifffile.imwrite(path, DEEP[1:], append=True)
    with pytest.raises(ValueError, match="pages differ"):
        read_picture(path)


def test_the_size_limit_counts_every_page(path, monkeypatch):
    monkeypatch.setattr(picture_formats, "LARGEST_ARRAY", 2 * DEEP.size)
    for _ in range(3):
        tifffile.imwrite(path, DEEP, append=True)
    with pytest.raises(ValueError, match="126 numbers, past the limit"):
        read_picture(path)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}, {"metadata": None}])
def test_a_file_that_is_cut_short_never_loses_pages_in_silence(path, options):
    stack = DEEP + np.arange(5, dtype=np.uint16)[:, None, None]
    tifffile.imwrite(path, stack, **options)
    whole, refused = path.read_bytes(), 0
    for length in range(0, len(whole), 23):
        path.write_bytes(whole[:length])
        try:
            assert np.array_equal(read_picture(path).values, stack)
        except ValueError:
            refused += 1
    assert refused > 20


@pytest.mark.parametrize("values", [GREY, DEEP, np.stack([DEEP] * 2)])
def test_white_is_zero_is_read_as_brightness_and_written_back(path, values):
    tifffile.imwrite(path, ~values, photometric="miniswhite")
    assert np.array_equal(read_picture(path).values, values)
    with rewritten(path) as copy:
        assert copy.pages[0].photometric == tifffile.PHOTOMETRIC.MINISWHITE
        assert np.array_equal(copy.asarray(), ~values)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_honoured_for_every_type(path, orientation):
    image = Image.fromarray(GREY)
    image.getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(image))
    for values in (GREY, GREY.astype(np.float32), np.stack([GREY] * 2)):
        tifffile.imwrite(path, values, extratags=[(274, "H", 1, orientation, False)])
        assert (read_picture(path).values == upright).all()


def test_a_lookup_table_leaves_one_channel_and_a_palette_gives_colours(path):
    green = np.outer([0, 257, 0], np.arange(256)).astype(np.uint16)
    for table, options in ((green, {}), (green[:, ::-1], {"imagej": True})):
        tifffile.imwrite(path, GREY, colormap=table, **options)
        assert np.array_equal(read_picture(path).values, GREY)
        with rewritten(path) as copy:
            assert np.array_equal(copy.pages[0].colormap, table)
    tifffile.imwrite(path, GREY, colormap=green[[1, 1, 1], ::-1])
    assert np.array_equal(read_picture(path).values, 255 - GREY)
    indexed = Image.fromarray(COLOUR).convert("P")
    indexed.save(path, save_all=True, append_images=[indexed])
    assert np.array_equal(read_picture(path).values, [indexed.convert("RGB")] * 2)


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("model", "samples", "name"), [("separated", 4, "CMYK"), ("cielab", 3, "CIELAB")]
)
def test_other_colour_models_are_refused_by_name(path, kind, model, samples, name):
    tifffile.imwrite(path, np.ones((6, 7, samples), kind), photometric=model)
    with pytest.raises(ValueError, match=name):
        read_picture(path)

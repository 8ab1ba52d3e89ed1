"""Small scenes and raw files, made here without the product's writers."""

import functools
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import skimage.data
import tifffile

from rgbw_isp.model.layouts import parse_layout, response_table

XYZ_TO_SRGB = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]]
)
# A sensor whose filters overlap and whose green is the most sensitive.
SRGB_TO_CAMERA = np.array([[0.36, 0.12, 0.02], [0.1, 0.75, 0.15], [0.02, 0.16, 0.47]])


@functools.cache
def photo(height=128, width=160):
    """A piece of a photograph that the network was not trained on."""
    return (skimage.data.stereo_motorcycle()[0][130:, 260:][:height, :width] / 255).astype(
        np.float32
    )


def sense(rgb, cfa, white_response=None):
    pattern = parse_layout(cfa)
    table = response_table(pattern.filters, white_response)
    return (table[pattern.indices(*rgb.shape[:2])] * rgb).sum(-1).astype(np.float32)


def counts(height=24, width=32, top=4095, seed=0):
    return np.random.default_rng(seed).integers(top + 1, size=(height, width)).astype(np.uint16)


def srgb(linear):
    linear = np.clip(linear, 0, 1)
    return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


_TAG_TYPES = {
    "CFAPattern": "B", "CFAPlaneColor": "B", "DNGVersion": "B", "CFARepeatPatternDim": "H",
    "BlackLevelRepeatDim": "H", "LinearizationTable": "H", "Orientation": "H", "WhiteLevel": "I",
    "CalibrationIlluminant1": "H", "CalibrationIlluminant2": "H", "ActiveArea": "I",
    "NoiseProfile": "d", "BlackLevel": "2I", "AsShotNeutral": "2I", "AsShotWhiteXY": "2I",
    "DefaultCropOrigin": "2I", "DefaultCropSize": "2I", "AnalogBalance": "2I",
    "DNGBackwardVersion": "B", "CalibrationIlluminant3": "H", "DefaultUserCrop": "2I",
    "DefaultScale": "2I", "RowInterleaveFactor": "H", "ColumnInterleaveFactor": "H",
}  # fmt: skip


def _extratag(name, value):
    code = 52535 if name == "IlluminantData3" else tifffile.TIFF.TAGS[name]
    if isinstance(value, bytes | str):
        return code, 7 if isinstance(value, bytes) else "s", len(value), value, True
    kind, values = _TAG_TYPES.get(name, "2i"), np.ravel(value).tolist()
    stored = [n for v in values for n in (round(v * 10000), 10000)] if kind[0] == "2" else values
    return code, kind, len(values), stored, True


def write_dng(
    path,
    samples,
    cfa="rggb",
    *,
    jpeg_tile=None,
    preview=False,
    byteorder="<",
    bits=None,
    options=(),
    **tags,
):
    more = {"bitspersample": bits} | dict(options)
    tags = {
        "DNGVersion": (1, 4, 0, 0),
        "Make": "Test",
        "Model": "Card",
        "UniqueCameraModel": "Test Card",
        "WhiteLevel": 4095,
    } | tags
    options = {"photometric": "linear_raw", "planarconfig": "contig", "extrasamples": False}
    if cfa == "mono":
        options = {"photometric": "minisblack"}
    elif samples.ndim == 2:
        block = parse_layout(cfa).block
        tags = {
            "CFARepeatPatternDim": block.shape,
            "CFAPattern": np.where(block == 3, 6, block),
            "CFAPlaneColor": (0, 1, 2, 6)[: block.max() + 1],
        } | tags
        options = {"photometric": "cfa"}
    data = samples
    if jpeg_tile:
        # As Adobe does it: each tile is coded at half the width, with two components.
        padded = np.pad(samples, [(0, -side % jpeg_tile) for side in samples.shape])
        tiles = padded.reshape(-1, jpeg_tile, padded.shape[1] // jpeg_tile, jpeg_tile).swapaxes(
            1, 2
        )
        pairs = tiles.reshape(-1, jpeg_tile, jpeg_tile // 2, 2)
        data = (imagecodecs.jpeg8_encode(tile, lossless=True, bitspersample=16) for tile in pairs)
        options |= {
            "tile": (jpeg_tile,) * 2,
            "compression": 7,
            "shape": samples.shape,
            "dtype": "u2",
            "bitspersample": 16,
        }
    first = (
        "DNGVersion",
        "Make",
        "Model",
        "Unique",
        "Color",
        "AsShot",
        "Calibration",
        "Orientation",
    )
    extra = {name: _extratag(name, value) for name, value in tags.items() if value is not None}
    with tifffile.TiffWriter(path, byteorder=byteorder) as file:
        if preview:
            general = [extra.pop(name) for name in list(extra) if name.startswith(first)]
            file.write(
                np.zeros((4, 4, 3), "u1"),
                subfiletype=1,
                subifds=1,
                metadata=None,
                extratags=general,
            )
        file.write(data, metadata=None, extratags=list(extra.values()), **more | options)
    if cfa == "mono":  # tifffile writes LinearRaw only with three planes
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages[0].tags["PhotometricInterpretation"].overwrite(34892)
    return path


def camera_dng(path, linear_srgb, cfa="rggb", white_response=(0.8, 1.0, 0.7), **tags):
    """A scene as the sensor above would record it, with the matching colour tags."""
    planes = np.vstack([np.eye(3), white_response])[: parse_layout(cfa).filters] @ SRGB_TO_CAMERA
    raw = sense(linear_srgb @ SRGB_TO_CAMERA.T, cfa, white_response)
    color = {
        "ColorMatrix1": planes @ XYZ_TO_SRGB,
        "CalibrationIlluminant1": 21,
        "AsShotNeutral": planes.sum(1),
    }
    samples = np.rint(raw.clip(0, 1) * 16000 + 383).astype("u2")
    return write_dng(path, samples, cfa, **{"BlackLevel": 383, "WhiteLevel": 16383} | color | tags)


def write_ser(path, frames, color=8, bits=12, flag=0):
    count, height, width = frames.shape
    header = b"LUCAM-RECORDER" + struct.pack("<7I", 0, color, flag, width, height, bits, count)
    Path(path).write_bytes(header.ljust(178, b"\0") + frames.tobytes() + bytes(8 * count))
    return path


def opcode_list(*opcodes):
    records = (struct.pack(">4I", code, 0x01030000, 0, len(body)) + body for code, body in opcodes)
    return len(opcodes).to_bytes(4) + b"".join(records)


def libraw_linear(raw):
    """LibRaw's linear sRGB for an open rawpy file, as shot and with no brightening."""
    options = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0}
    return raw.postprocess(gamma=(1, 1), output_bps=16, **options) / 65535


def contents():
    """Of every file under the working folder."""
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

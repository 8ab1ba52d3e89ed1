"""Camera makers' own raw formats, through LibRaw."""

from pathlib import Path
from typing import Any

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.limits import check_size
from rgbw_isp.color.camera import D65, calibration_from_matrix
from rgbw_isp.io.exif import exif_of, read_exif
from rgbw_isp.io.maker_notes import is_single_exposure
from rgbw_isp.io.source import RawFile
from rgbw_isp.model.layouts import Tile, parse_layout
from rgbw_isp.model.profile import Calibration, Exif, SensorProfile, Shot

# LibRaw takes some headerless files for cameras by their length alone, so it gets only these.
SUFFIXES = frozenset({
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".erf", ".fff", ".iiq", ".kdc", ".mef", ".mos",
    ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw",
})  # fmt: skip
_PANASONIC = b"IIU\0"
# Formats that are known by their first bytes, under any name.
SIGNATURES = (_PANASONIC, b"IIRO", b"IIRS", b"MMOR", b"FUJIFILM", b"\0MRM", b"IIIICwaR", b"MMMMRaw")
_PHASE_ONE = (b"IIII", b"MMMM")
_BALANCING_MAKERS = ("canon", "nikon", "pentax", "ricoh")
_CHANNEL_OF_COLOR = np.array([0, 1, 2, 1])  # LibRaw's colour 3 is the second green
_HEAD_BYTES = 2**18
_PERIODS = (2, 4, 6, 8, 16, 48)
_ORIENTATION_OF_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)


def _block_of_colors(raw: Any) -> np.ndarray | None:
    """LibRaw's colours for one tile of the visible area; None if every site has all three.

    Not from `raw_pattern`, which reads outside an X-Trans tile when the margins are wide.
    """
    if raw.raw_image.ndim == 3:
        return None
    if raw.num_colors == 1:
        return np.zeros((2, 2), int)
    top, left, span = raw.sizes.top_margin, raw.sizes.left_margin, range(_PERIODS[-1])
    colors = np.array([[raw.raw_color(top + y, left + x) for x in span] for y in span])
    period = next(
        n
        for n in _PERIODS
        if (colors == np.roll(colors, n, 0)).all() and (colors == np.roll(colors, n, 1)).all()
    )
    return colors[:period, :period]


def _over(block: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return block[np.ix_(*(np.arange(size) % len(block) for size in shape[:2]))]


def _render(raw: Any, **options: Any) -> np.ndarray:
    """LibRaw's own linear picture, at the scale of its white level and not turned."""
    import rawpy

    return raw.postprocess(
        demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
        gamma=(1, 1),
        output_bps=16,
        no_auto_bright=True,
        adjust_maximum_thr=0,
        user_flip=0,
        **options,
    )


def _corrected_by_libraw(raw: Any, block: np.ndarray) -> np.ndarray:
    """A Phase One mosaic, whose black level and calibration LibRaw applies only as it renders.

    Linear interpolation leaves each site's own colour as it is.
    """
    import rawpy

    picture = _render(raw, no_auto_scale=True, output_color=rawpy.ColorSpace.raw)
    channels = _over(_CHANNEL_OF_COLOR[block], picture.shape)
    return np.take_along_axis(picture, channels[..., None], 2)[..., 0]


def _rendered_matrix(raw: Any, block: np.ndarray | None, black: np.ndarray) -> np.ndarray:
    """The matrix from samples to sRGB by which LibRaw renders the shot. It overwrites the samples.

    rawpy hides that matrix, and whether the camera has balanced the samples already. So we paint
    a grey and three colours near it, and see what becomes of them.
    """
    samples, unit = raw.raw_image_visible, (raw.white_level - black.max()) // 32
    patches = unit * np.vstack([np.zeros(3), np.eye(3)]).astype(int) + 2 * unit
    height, width = samples.shape[:2]
    for number, patch in enumerate(patches):
        middle = (2 * number + 1) * width // 8
        reach = min(width // 8, 24)
        window = np.s_[max(height // 2 - 24, 0) : height // 2 + 24, middle - reach : middle + reach]
        if block is None:
            samples[window][..., :3] = patch + black[:3]
        else:
            rows, columns = (
                np.arange(size)[part] % len(block)
                for size, part in zip((height, width), window, strict=True)
            )
            samples[window] = (patch[_CHANNEL_OF_COLOR] + black)[block[np.ix_(rows, columns)]]
    picture = _render(raw, half_size=True, use_camera_wb=True)
    shown = picture[len(picture) // 2, np.arange(1, 8, 2) * picture.shape[1] // 8].astype(float)
    return (shown[1:] - shown[0]).T


def _stated_calibration(raw: Any, neutral: np.ndarray | None) -> Calibration | None:
    """LibRaw has a matrix from its camera table, or zeros, or the file's for the balanced shot."""
    from_xyz, to_srgb = raw.rgb_xyz_matrix[:3].astype(float), raw.color_matrix[:, :3].astype(float)
    daylight = np.array(raw.daylight_whitebalance[:3])
    if np.linalg.matrix_rank(from_xyz) == 3:
        return Calibration(D65, from_xyz)
    if np.linalg.matrix_rank(to_srgb) == 3 and (daylight > 0).all():
        return calibration_from_matrix(to_srgb, 1 / daylight if neutral is None else neutral)
    return None


def _color(
    raw: Any, block: np.ndarray | None, black: np.ndarray, may_be_balanced: bool
) -> tuple[np.ndarray | None, Calibration | None]:
    """The shot's neutral, and the camera's calibration."""
    gains = np.array(raw.camera_whitebalance[:3])
    neutral = 1 / gains if (gains > 0).all() else None
    calibration = _stated_calibration(raw, neutral)
    if calibration and not may_be_balanced:
        return neutral, calibration
    matrix = _rendered_matrix(raw, block, black)
    if (
        np.linalg.matrix_rank(matrix) < 3
        or (white := np.linalg.solve(matrix, np.ones(3))).min() <= 0
    ):
        raise InputError("LibRaw renders no colours for this camera: convert the file to DNG")
    is_balanced = neutral is not None and np.ptp(white / neutral) > 0.03 * np.mean(white / neutral)
    if is_balanced:
        neutral = white / white.max()
    if calibration and block is not None and not is_balanced:
        return neutral, calibration
    has_matrix = abs(matrix * white - np.eye(3)).max() > 0.01
    return neutral, calibration_from_matrix(matrix * white, white) if has_matrix else None


def _white_level(raw: Any, black: float) -> int:
    """The camera may state where its response stops being linear. Nikon's is LibRaw's guess."""
    stated = raw.camera_white_level_per_channel or ()
    guess = raw.white_level / 1.07
    return min([raw.white_level, *(n for n in stated if n > black and abs(n - guess) > 1)])


def open_vendor(path: Path) -> RawFile:
    import rawpy

    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        file.seek(0)
        raw = rawpy.imread(file)
    with raw:
        sizes = raw.sizes
        check_size(sizes.width, sizes.height)
        samples, sizes = raw.raw_image_visible.copy(), raw.sizes
        if raw.num_colors not in (1, 3) or samples.shape[:2] != (sizes.height, sizes.width):
            raise InputError(
                "this camera's sensor layout is not supported: convert the file to DNG"
            )
        block, black = _block_of_colors(raw), np.array(raw.black_level_per_channel)
        white, exif = _white_level(raw, int(black.max())), read_exif(path) or _libraws_exif(raw)
        if block is not None and any(mark in head[:32] for mark in _PHASE_ONE):
            samples = _corrected_by_libraw(raw, block)
            white, black = white - int(black.max()), black * 0
        layout: Any = block if block is None else Tile.from_indices(_CHANNEL_OF_COLOR[block])
        if raw.num_colors == 1:
            layout, neutral, calibration = parse_layout("mono"), np.ones(3), None
        else:
            # Small raws may be balanced, and so may these makers' multiple exposures.
            may_be_balanced = block is None or (
                exif.maker.startswith(_BALANCING_MAKERS)
                and not is_single_exposure(head, exif.maker)
            )
            neutral, calibration = _color(raw, block, black, may_be_balanced)  # type: ignore[assignment]
    sensor = SensorProfile(
        layout=layout,
        encoding="linear",
        black=black[:3].reshape(1, 1, 3) if block is None else black[block][..., None],
        white=white,
        defects=samples == 0 if head.startswith(_PANASONIC) and black.min() else None,
        calibrations=(calibration,) if calibration else None,
    )
    shot = Shot(
        orientation=_ORIENTATION_OF_FLIP[sizes.flip & 7],
        neutral=neutral,
        pixel_aspect=sizes.pixel_aspect if 1 / 16 <= sizes.pixel_aspect <= 16 else 1.0,
        exif=exif,
    )
    planes = samples[..., :3] if block is None else samples
    return RawFile("camera raw", lambda _: planes, sensor, shot, exif.camera)


def _libraws_exif(raw: Any) -> Exif:
    """For the formats that have no EXIF directory."""
    shot = raw.other
    return exif_of(
        ExposureTime=shot.shutter_speed,
        FNumber=shot.aperture,
        ISOSpeedRatings=round(shot.iso_speed),
        FocalLength=shot.focal_length,
        DateTimeOriginal=shot.timestamp.year > 1970 and f"{shot.timestamp:%Y:%m:%d %H:%M:%S}",
        LensModel=raw.lens.model,
    )

"""The shots that calibrate and measure a sensor, as a simulated one would dump them."""

from collections.abc import Iterator

import numpy as np

from rgbw_isp.color.chart import reference_colors
from rgbw_isp.model.geometry import resize
from rgbw_isp.simulation.physical import Sensor

SERIES = "darks", "flats", "chart", "edge", "scene"
WIDTH, HEIGHT = 384, 256
# Like most sensors, it saturates a little under the top of its 12 bits.
BLACK, SATURATION = 256, 3956
_DARKS = 16
# The light on each pair of flats, as a share of saturation in the most sensitive filter.
_FLAT_LEVELS = 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.85, 1.6, 8
_SCENE_LEVEL, _CORNER_LIGHT = 0.8, 0.7
_FINENESS = 2  # pixels of a scene for each site, each way


def _turned(degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """A scene's coordinates, in sites from its centre, along axes turned by this much."""
    y, x = np.indices((HEIGHT * _FINENESS, WIDTH * _FINENESS)) + 0.5
    y, x = y / _FINENESS - HEIGHT / 2, x / _FINENESS - WIDTH / 2
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return x * cos + y * sin, y * cos - x * sin


def chart_scene() -> np.ndarray:
    """A ColorChecker on grey, in linear sRGB."""
    across, down = (axis / 48 + half for axis, half in zip(_turned(3), (3, 2), strict=True))
    patches = reference_colors().reshape(4, 6, 3)
    scene = patches[down.astype(int).clip(0, 3), across.astype(int).clip(0, 5)]
    beyond = np.maximum(abs(across - 3) - 3, abs(down - 2) - 2)
    scene[(np.maximum(abs(across % 1 - 0.5), abs(down % 1 - 0.5)) > 0.42) | (beyond > 0)] = 0.02
    scene[beyond > 0.15] = 0.18
    return scene


def edge_scene() -> np.ndarray:
    """An edge through the centre, 5 degrees from vertical, with ISO 12233's contrast of 4 to 1."""
    covered = (_turned(5)[0] * _FINENESS + 0.5).clip(0, 1)
    return np.dstack([0.2 + 0.6 * covered] * 3)


def bench_shots(sensor: Sensor, photo: np.ndarray, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each series' name and (frames, H, W) counts. `photo` is linear light, of any size."""
    y, x = np.indices((HEIGHT, WIDTH)) - np.array([HEIGHT - 1, WIDTH - 1])[:, None, None] / 2
    squared = (x**2 + y**2) / (x**2 + y**2).max()
    lens = ((1 + (_CORNER_LIGHT**-0.5 - 1) * squared) ** -2).astype(np.float32)[..., None]
    white = sensor.matrix.sum(1) * lens
    exposed = sensor.changed({"exposure": None}).exposed_for(white)
    # Automatic exposure leaves 5% of room.
    sensor = exposed.changed({"exposure": (exposed.exposure or 0) / 0.95})
    seeds = iter(np.random.SeedSequence(seed % 2**64).generate_state(1000).tolist())

    def counts(light: np.ndarray) -> np.ndarray:
        samples = sensor.record(light, seed=next(seeds)).data
        return np.rint(BLACK + samples * (SATURATION - BLACK)).clip(0, 4095).astype("<u2")

    yield "darks", np.stack([counts(0 * white) for _ in range(_DARKS)])
    yield (
        "flats",
        np.stack([counts(level * white) for level in np.repeat(_FLAT_LEVELS, 2).tolist()]),
    )
    fitted = resize(photo.astype(np.float32), WIDTH * _FINENESS, HEIGHT * _FINENESS)
    for name, scene in (("chart", chart_scene()), ("edge", edge_scene()), ("scene", fitted)):
        light = sensor.light(scene, sensor.pitch / _FINENESS, (HEIGHT, WIDTH))
        yield name, counts(_SCENE_LEVEL * light * lens)[None]

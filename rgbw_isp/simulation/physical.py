"""A physical model of a camera's lens and sensor."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    model_validator,
)

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.parameters import Parameters, Typed
from rgbw_isp.color.camera import calibration_from_matrix
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.layouts import Layout, parse_layout
from rgbw_isp.model.noise import Noise
from rgbw_isp.model.profile import Shot
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.simulation import optics
from rgbw_isp.simulation.flaws import Flaws
from rgbw_isp.simulation.ideal import check_scene, clipped, made_frame, sense

# The size on the sensor of one pixel of a scene, in micrometres.
SCENE_PITCH = 1.4
_AUTO_EXPOSURE_PEAK = 0.95
_TYPICAL_CAMERA = (0.28, 0.16, 0.02, 0.09, 0.69, 0.22, 0.02, 0.16, 0.54)


class Sensor(Parameters):
    """A lens and a sensor, by default those of the upsampling study. Lengths are in micrometres.

    >>> Sensor(pitch=2.8).capture(np.ones((64, 96, 3)))
    <Frame: a raw mosaic, 48x32>
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)
    title = "sensor"

    cfa: str | Layout = "grbg"
    white_response: Annotated[tuple[float, float, float] | None, Typed] = None
    # The R, G and B filters' responses to the scene's red, green and blue, row by row.
    sensitivity: Annotated[
        Annotated[tuple[NonNegativeFloat, ...], Field(min_length=9, max_length=9)], Typed
    ] = _TYPICAL_CAMERA
    pitch: PositiveFloat = 2.8
    fill_factor: float = Field(default=0.75, gt=0, le=1)
    f_number: NonNegativeFloat = 4.0  # 0 turns diffraction off
    voltage_swing: PositiveFloat = 1.0  # over the conversion gain, it is the full well
    conversion_gain: float = Field(default=1e-4, ge=1e-12)  # volts an electron
    read_noise: NonNegativeFloat = 1e-3  # volts
    dark_voltage: NonNegativeFloat = 1e-3  # volts a second
    exposure_time: NonNegativeFloat = 0.02  # seconds
    dsnu: NonNegativeFloat = 0.0  # volts
    prnu: NonNegativeFloat = 0.0  # a fraction of the signal
    bits: int | None = Field(default=None, ge=1, le=16)
    exposure: NonNegativeFloat | None = None  # volts for a scene value of 1; None is automatic
    serial_number: int = Field(default=0, ge=0)  # seeds a random CFA, the DSNU and the PRNU
    # A `Flaws`, or the words of `--flaws`. Its own serial number seeds its patterns.
    flaws: Annotated[Flaws | None, BeforeValidator(lambda w: Flaws.parse(w) if w else None)] = None

    def finer(self, ratio: float = 2, **changes: Any) -> Self:
        """This sensor with pixels `ratio` times smaller, at the same fill factor."""
        return self.changed({"pitch": self.pitch / ratio} | changes)

    @model_validator(mode="after")
    def _sees_three_colors(self) -> Self:
        if np.linalg.matrix_rank(self.matrix) < 3:
            raise InputError("the sensitivity matrix is singular")
        return self

    @property
    def matrix(self) -> np.ndarray:
        """From the scene's linear sRGB to the sensor's RGB."""
        return np.array(self.sensitivity, np.float32).reshape(3, 3)

    @property
    def noise(self) -> Noise:
        """As a fraction of the swing. PRNU, which grows faster than shot noise, is left out."""
        step = self.voltage_swing / (2**self.bits - 1) if self.bits else 0
        dark = self.dark_voltage * self.exposure_time * self.conversion_gain
        read = (self.read_noise**2 + self.dsnu**2 + dark + step**2 / 12) ** 0.5
        return Noise(read / self.voltage_swing, self.conversion_gain / self.voltage_swing)

    def light(
        self,
        scene: np.ndarray,
        scene_pitch: float = SCENE_PITCH,
        size: tuple[int, int] | None = None,
    ) -> np.ndarray:
        """The (h, w, 3) light that each pixel collects from a linear scene, before its filter."""
        check_scene(scene)
        step = self.pitch / scene_pitch
        height, width = size or (int(side / step + 1e-6) for side in scene.shape[:2])
        if min(height, width) < 1 or step < 1 / 16:
            raise InputError(f"a pitch of {self.pitch} is out of range for this scene")

        def transfer(down: np.ndarray, across: np.ndarray, channel: int) -> np.ndarray:
            lens = optics.diffraction_mtf(
                np.hypot(down, across) / scene_pitch, self.f_number, optics.WAVELENGTHS[channel]
            )
            return lens * optics.aperture_mtf(down, across, step, self.fill_factor)

        blurred = optics.filter_and_sample(scene, transfer, step, (height, width))
        return (blurred @ self.matrix.T).clip(min=0)

    def _filtered(self, light: np.ndarray) -> RawImage:
        layout = (
            parse_layout(self.cfa, self.serial_number) if isinstance(self.cfa, str) else self.cfa
        )
        return sense(light, layout, self.white_response)

    def exposed_for(self, light: np.ndarray) -> Self:
        """With a set exposure: if there is none, that which nearly fills the brightest site."""
        if self.exposure is not None:
            return self
        peak = max(float(self._filtered(light).samples.max()), 1e-9)
        return self.changed({"exposure": _AUTO_EXPOSURE_PEAK * self.voltage_swing / peak})

    def _noisy_volts(self, volts: np.ndarray, seed: int) -> np.ndarray:
        fixed = np.random.default_rng((self.serial_number, 1))
        rng = np.random.default_rng(seed % 2**64)
        gain = 1 + self.prnu * fixed.standard_normal(volts.shape, np.float32)
        offset = self.dsnu * fixed.standard_normal(volts.shape, np.float32)
        dark, swing = self.dark_voltage * self.exposure_time, self.voltage_swing
        electrons = rng.poisson((volts * gain + dark).clip(0, 2 * swing) / self.conversion_gain)
        volts = np.minimum(electrons * self.conversion_gain, swing + dark) - dark + offset
        volts += self.read_noise * rng.standard_normal(volts.shape, np.float32)
        step = swing / (2**self.bits - 1) if self.bits else 0
        return np.rint(volts / step) * step if step else volts

    def record(self, light: np.ndarray, *, noisy: bool = True, seed: int = 0) -> Frame:
        """The raw for `light`. Its data is volts above the mean dark level, over the swing.

        Without `noisy` it has neither noise nor flaws.
        """
        ideal, exposure = self._filtered(light), self.exposed_for(light).exposure or 0.0
        volts, flaws = ideal.samples * exposure, self.flaws if noisy else None
        if flaws:
            scale = exposure / self.voltage_swing
            signal = flaws.collected(ideal.replace(samples=ideal.samples * scale), light * scale)
            volts = signal.samples * self.voltage_swing
        volts = self._noisy_volts(volts, seed) if noisy else volts
        raw = ideal.replace(
            samples=volts / self.voltage_swing, noise=self.noise if noisy else Noise()
        )
        raw = flaws.read_out(raw, seed) if flaws else raw
        neutral = self.matrix.sum(1, dtype=float)
        calibration = calibration_from_matrix(np.linalg.inv(self.matrix) * neutral, neutral)
        frame = made_frame(clipped(raw), Shot(neutral=neutral), clips=True)
        return frame.with_sensor(calibrations=(calibration,))

    def capture(
        self,
        scene: np.ndarray,
        scene_pitch: float = SCENE_PITCH,
        *,
        noisy: bool = True,
        seed: int = 0,
    ) -> Frame:
        """Photograph (H, W, 3) linear light whose pixels are `scene_pitch` apart on the sensor."""
        return self.record(self.light(scene, scene_pitch), noisy=noisy, seed=seed)


def matched_pair(
    scene: np.ndarray,
    sensor: Sensor,
    target: Sensor,
    scene_pitch: float = SCENE_PITCH,
    seed: int = 0,
) -> tuple[Frame, Frame, Frame]:
    """One scene on two sensors: the capture, and the target's noisy and noise-free responses.

    They cover the same area, and a target without an exposure of its own gives the same volts.

    >>> [f.data.shape for f in matched_pair(np.ones((64, 96, 3)), Sensor(), Sensor().finer(2))]
    [(32, 48), (64, 96), (64, 96)]
    """
    light = sensor.light(scene, scene_pitch)
    height, width = (round(side * sensor.pitch / target.pitch) for side in light.shape[:2])
    sensor, fine = sensor.exposed_for(light), target.light(scene, scene_pitch, (height, width))
    target = target.changed({"exposure": sensor.exposure}) if target.exposure is None else target
    return (
        sensor.record(light, seed=seed),
        target.record(fine, seed=seed + 1),
        target.record(fine, noisy=False),
    )

"""What is being evaluated: how a case is simulated, and how its result is scored and shown."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rgbw_isp.base.errors import InputError
from rgbw_isp.color.spaces import decode_srgb, encode_srgb
from rgbw_isp.evaluation import pictures
from rgbw_isp.metrics import compare, scielab
from rgbw_isp.model.frame import Frame
from rgbw_isp.model.layouts import parse_layout
from rgbw_isp.model.noise import Noise
from rgbw_isp.nn.upsamplers import StudyNetwork
from rgbw_isp.nn.weight_files import shipped
from rgbw_isp.nn.weights import load_model
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.pipeline.merging import merge
from rgbw_isp.reconstruct import methods as demosaicers
from rgbw_isp.reconstruct.demosaic import demosaic
from rgbw_isp.reconstruct.upsample import methods as upsamplers
from rgbw_isp.reconstruct.upsample.predict import upsample
from rgbw_isp.reconstruct.upsample.render import render
from rgbw_isp.simulation.burst import simulate_burst
from rgbw_isp.simulation.ideal import simulate
from rgbw_isp.simulation.physical import Sensor, matched_pair

# A name, or a function of an (H, W) float32 mosaic and its CFA.
Method = str | Callable[[np.ndarray, Any], Any]
_BURST_BORDER = 16  # which some frames do not see


def _timed(call: Callable[[], Any]) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    return np.asarray(call()), time.perf_counter() - start


def _scored(truth: np.ndarray, rgb: np.ndarray, seconds: float) -> dict[str, Any]:
    scores = compare(truth, rgb)  # first, since it refuses a result of the wrong shape
    return {"scores": scores, "seconds": seconds, "pictures": pictures.crops(truth, rgb)}


class Demosaicing:
    """A function gives (H, W, 3) colours."""

    methods, cfas, noises = ("fast", "classic"), ("random",), ("paper",)
    weights: tuple[Path, ...] = (shipped("dip"), shipped("fast"))
    explanation = (
        "Higher is better for CPSNR (dB), SSIM and FSIMc; lower for the colour differences."
    )
    check_method = staticmethod(demosaicers.check_method)

    def __init__(self, told: bool, seed: int, device: str, frames: int) -> None:
        self.told, self.seed, self.device, self.frames = told, seed, device, frames

    def check_case(self, cfa: str, noise: str) -> None:
        Noise.parse(noise).table(parse_layout(cfa).filters)

    def run(
        self, truth: np.ndarray, cfa: str, noise: str, method: Method, seed: int
    ) -> dict[str, Any]:
        raw = simulate(truth, cfa, noise, seed=seed)
        if isinstance(method, str):
            settings: dict[str, Any] = {"noise": noise if self.told else "auto", "seed": self.seed}
            method = functools.partial(demosaic, method=method, device=self.device, **settings)
        rgb, seconds = _timed(functools.partial(method, raw.data, raw.cfa))
        return _scored(truth, rgb, seconds)

    def figures(self, truth: np.ndarray, methods: list[Method]) -> dict[str, str]:
        """Pictures for the end of the report, by caption."""
        return {}


class Merging(Demosaicing):
    """A shaken burst, merged into its first frame. A function is given (N, H, W) mosaics."""

    methods = ("fast",)  # type: ignore[assignment]
    weights = (*Demosaicing.weights, shipped("merger"))
    explanation = f"{Demosaicing.explanation} A border of {_BURST_BORDER} pixels is left out."

    def run(
        self, truth: np.ndarray, cfa: str, noise: str, method: Method, seed: int
    ) -> dict[str, Any]:
        if min(truth.shape[:2]) < 3 * _BURST_BORDER:
            raise InputError(f"a burst is scored on at least {3 * _BURST_BORDER} pixels a side")
        burst = simulate_burst(truth, self.frames, cfa, noise=noise, seed=seed)
        if isinstance(method, str):
            frames = burst if self.told else [frame.with_raw(noise=None) for frame in burst]
            options: dict[str, Any] = {"method": method, "seed": self.seed, "device": self.device}
            rgb, seconds = _timed(
                lambda: merge(frames, reference=0, until="demosaic", **options).data
            )
        else:
            rgb, seconds = _timed(
                functools.partial(method, np.stack([f.data for f in burst]), burst[0].cfa)
            )
        inner = (slice(_BURST_BORDER, -_BURST_BORDER),) * 2
        return _scored(truth[inner], rgb[inner], seconds)


def rendered(raw: np.ndarray, like: Frame, sensor: Sensor) -> np.ndarray:
    """The study's rendering of a Bayer mosaic, as (H, W, 3) sRGB."""
    mosaic = torch.tensor(raw, dtype=torch.float32)[None, None]
    linear = render(
        mosaic, CFA(like.raw.indices, like.raw.responses), torch.from_numpy(sensor.matrix)
    )
    return encode_srgb(linear[0].permute(1, 2, 0).clamp(0, 1).numpy())


class Upsampling(Demosaicing):
    """The upsampling study's analysis. A function gives a (2H, 2W) mosaic."""

    methods, cfas, noises = tuple(upsamplers.METHODS), ("grbg",), ("sensor",)  # type: ignore[assignment]
    weights = tuple(map(shipped, upsamplers.LEARNED_METHODS))
    explanation = (
        "MSE is in 0.001 square volts and S-CIELAB in dE2000, against the noise-free target and "
        "the noisy one. Bias is each colour's mean error, in percent of full scale."
    )
    check_method = staticmethod(upsamplers.check_method)

    def check_case(self, cfa: str, noise: str) -> None:
        if cfa.lower() not in ("grbg", "rggb", "bggr", "gbrg") or noise != "sensor":
            raise InputError(
                "the upsampling study needs a Bayer CFA, and the noise is its sensor's"
            )

    @staticmethod
    def _pair(truth: np.ndarray, cfa: str, seed: int) -> tuple[Frame, Frame, Frame]:
        return matched_pair(decode_srgb(truth), Sensor(cfa=cfa), Sensor(cfa=cfa).finer(), seed=seed)

    def run(
        self, truth: np.ndarray, cfa: str, noise: str, method: Method, seed: int
    ) -> dict[str, Any]:
        raw, noisy, clean = self._pair(truth, cfa, seed)
        if isinstance(method, str):
            source = raw if self.told else raw.with_raw(noise=None)
            predicted, seconds = _timed(lambda: upsample(source, method, device=self.device).data)
        else:
            predicted, seconds = _timed(functools.partial(method, raw.data, raw.cfa))
        if predicted.shape != clean.data.shape:
            raise InputError(f"the result has shape {predicted.shape}, not {clean.data.shape}")
        ours, wanted, seen = (
            rendered(data, clean, Sensor()) for data in (predicted, clean.data, noisy.data)
        )
        error = predicted - clean.data
        scores = {
            "mse": 1e3 * np.mean(error**2),
            "mse_noisy": 1e3 * np.mean((predicted - noisy.data) ** 2),
            "scielab": scielab(wanted, ours),
            "scielab_noisy": scielab(seen, ours),
        } | {
            f"bias_{letter}": 100 * error[clean.raw.indices == k].mean()
            for k, letter in enumerate("rgb")
        }
        shown = pictures.crops(wanted, ours, with_analysis=True)
        plain = {name: float(value) for name, value in scores.items()}
        return {"scores": plain, "seconds": seconds, "pictures": shown}

    def figures(self, truth: np.ndarray, methods: list[Method]) -> dict[str, str]:
        if "cnn" not in methods:
            return {}
        network = load_model(shipped("cnn"), StudyNetwork, "cnn")
        raw = torch.from_numpy(self._pair(truth, "grbg", 0)[0].data)
        side = min(32, *raw.shape) // 2 * 2
        top, left = ((size - side) // 4 * 2 for size in raw.shape)
        figures = {"cnn: the first layer's kernels": pictures.sheet(next(network.parameters())[0])}
        for number, layer in enumerate((network[1], network[3]), 1):
            caption = f"cnn: layer {number}'s activations at the centre of the last image"
            layer.register_forward_hook(
                lambda _, __, output, name=caption: figures.update(
                    {name: pictures.sheet(output[0])}
                )
            )
        network(raw[None, None, top : top + side, left : left + side])
        return figures


TASKS = {"demosaic": Demosaicing, "merge": Merging, "upsample": Upsampling}

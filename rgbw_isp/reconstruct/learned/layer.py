"""The shipped demosaicing networks as a layer."""

import contextlib
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rgbw_isp.base.atomic import PathLike
from rgbw_isp.base.errors import InputError, check_choice
from rgbw_isp.calibration.noise import estimate_noise
from rgbw_isp.model.layouts import IndexMap
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native import mosaic as kernels
from rgbw_isp.native.network import ALIGNMENT
from rgbw_isp.nn.demosaicer import Network
from rgbw_isp.nn.trunk import sizes_in
from rgbw_isp.nn.weight_files import shipped
from rgbw_isp.nn.weights import blank_model, load_network, save_network
from rgbw_isp.ops.cfa import CFA
from rgbw_isp.ops.cfa_module import CfaModule, as_cfa, on_batch
from rgbw_isp.ops.library import define_op, is_exporting
from rgbw_isp.ops.noise import Levels, LevelsLike
from rgbw_isp.ops.sites import Sites

_SITES_PER_THREAD = 1 << 17


class Demosaicer(CfaModule):
    """The network of `fast` or `dip`: (N, 1, H, W) to (N, 3, H, W), or (1, H, W) to (3, H, W).

    It has gradients by the raw, the CFA's responses and the noise, and by the network's weights
    if it is `learnable`. "dip" is the larger network as it was trained, with no fit to the frame.
    `noise` takes the forms that `SensorNoise` takes. "auto" estimates it for each image, on the
    CPU and without a gradient. `weights` is a file that `save` or `--save-fit` wrote.

    >>> layer = Demosaicer("kodak", "fast", noise=0.02)
    >>> raw = torch.rand(2, 1, 30, 50, requires_grad=True)
    >>> layer(raw).sum().backward()
    >>> layer(raw).shape, raw.grad.shape
    (torch.Size([2, 3, 30, 50]), torch.Size([2, 1, 30, 50]))
    """

    read: Tensor | None
    shot: Tensor | None

    def __init__(
        self,
        cfa: CFA | str,
        method: str = "fast",
        *,
        noise: LevelsLike = "auto",
        learnable: bool = False,
        weights: PathLike | None = None,
    ) -> None:
        super().__init__(cfa := as_cfa(cfa))
        _check_bands(cfa)
        self.method = check_choice("network", ("fast", "dip"), method)
        self.network = load_network(weights or shipped(method)).to(cfa.device)
        self.network.requires_grad_(learnable)
        levels = (None, None) if _is_auto(noise) else Levels.parse(noise, cfa).checked()
        for name, value in zip(
            ("responses", "read", "shot"), (cfa.responses, *levels), strict=True
        ):
            # A tensor that wants a gradient is shared with its owner, who then gets that gradient.
            if isinstance(value, nn.Parameter):
                setattr(self, name, value)
            else:
                shared = value is None or value.requires_grad
                self.register_buffer(name, value if value is None or shared else value.clone())

    def forward(
        self,
        raw: Tensor,
        noise: LevelsLike | None = None,
        *,
        cfa: CFA | None = None,
        missing: Tensor | None = None,
    ) -> Tensor:
        """`noise` and `cfa` take the place of the layer's own. `missing` marks sites to ignore."""

        def demosaic(batch: Tensor) -> Tensor:
            layout = self.cfa_for(batch) if cfa is None else cfa
            _check_bands(layout)
            kernels.check(None, batch, layout.indices, layout.responses)
            if not batch.numel():
                return batch.expand(-1, 3, -1, -1).clone()
            samples = batch.to(kernels.real_dtype(self.network.head.weight))
            mask = None if missing is None else missing.bool().expand_as(batch)
            read, shot = self._levels(samples, layout, noise, mask)
            sites = Sites.from_planes(samples, layout, read**2, shot, mask)
            colors = [self._colors(group) for group in _groups(sites)]
            return (torch.cat(colors) if len(colors) > 1 else colors[0]).to(batch.dtype)

        return on_batch(demosaic, raw)

    def _colors(self, sites: Sites) -> Tensor:
        raw, dtype = sites.raw, self.network.head.weight.dtype
        # The features need float32, so weights of half precision are used as autocast would.
        with (
            torch.autocast(raw.device.type, dtype)
            if dtype != raw.dtype
            else contextlib.nullcontext()
        ):
            rgb = self.network(Sites(*map(_aligned, sites)))
        return _cropped(rgb, *raw.shape[2:])

    def _levels(
        self, raw: Tensor, cfa: CFA, noise: LevelsLike | None, missing: Tensor | None
    ) -> Levels:
        if noise is None and self.read is not None and self.shot is not None:
            noise = self.read, self.shot
        if noise is not None and not _is_auto(noise):
            return Levels.parse(noise, cfa).at_sites(raw, cfa.indices)
        if is_exporting():
            raise InputError("an exported Demosaicer cannot estimate the noise: give it noise=")
        return Levels(
            *_estimate_op(raw.detach(), cfa.indices, cfa.responses.detach(), missing).split(1, 1)
        )

    def save(self, path: PathLike) -> None:
        """Write the network, such as after fine-tuning, as a file for `--weights`."""
        save_network(Path(path), self.network)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        # The shipped networks change size between releases, and a checkpoint keeps its own.
        sizes = sizes_in(state, f"{prefix}network.")
        if sizes and not sizes.items() <= self.network.config.items():
            network = blank_model(Network, self.network.config | sizes)
            # A part of a state, as `strict=False` allows, says nothing of the size.
            if all(f"{prefix}network.{name}" in state for name in network.state_dict()):
                self._replace_network(network)
        super()._load_from_state_dict(state, prefix, *rest)

    def _replace_network(self, network: Network) -> None:
        weight = self.network.head.weight
        if weight.requires_grad:
            warnings.warn(
                "the checkpoint holds a Demosaicer of another size, so the layer has new "
                "parameters: make its optimiser after loading",
                stacklevel=1,
            )
        self.network = network.to(weight).train(self.training).requires_grad_(weight.requires_grad)

    def extra_repr(self) -> str:
        return f"{self.method}, {super().extra_repr()}"


def _is_auto(noise: LevelsLike) -> bool:
    return isinstance(noise, str) and noise == "auto"


def _check_bands(cfa: CFA) -> None:
    if cfa.responses.shape[1] != 3:
        raise InputError(f"the networks need 3 bands, but the CFA has {cfa.responses.shape[1]}")


def _estimated_levels(
    raw: Tensor, indices: Tensor, responses: Tensor, missing: Tensor | None, fake: bool = False
) -> Tensor:
    """(N, 2, H, W): each site's read sigma and shot factor, as `demosaic` estimates them."""
    levels = raw.new_empty((raw.shape[0], 2, *raw.shape[2:]))
    if fake:
        return levels
    if not kernels.has_color_table(responses):
        raise InputError("the noise of over 16 filters cannot be estimated: give it with noise=")
    raw = raw if missing is None else raw.masked_fill(missing, 0)
    if not raw.isfinite().all():
        raise InputError("raw holds NaN or infinity: mark such sites with missing=")
    table = responses.float().cpu().numpy()
    for number, own in enumerate(indices.expand(raw[:, 0].shape).contiguous().cpu().numpy()):
        mask = None if missing is None else missing[number, 0].contiguous().cpu().numpy()
        samples = raw[number, 0].float().contiguous().cpu().numpy()
        image = RawImage(samples, IndexMap(own), own, table, missing=mask)
        variance, shot = image.replace(noise=estimate_noise(image)).noise_table.T
        levels[number] = torch.from_numpy(np.stack([np.sqrt(variance), shot])[:, own])
    return levels


_estimate_op = define_op(
    "estimate_noise(Tensor raw, Tensor indices, Tensor responses, Tensor? missing) -> Tensor",
    _estimated_levels,
)


def _groups(sites: Sites) -> list[Sites]:
    """Parts of the batch. On a CPU, the planes of a small part stay in cache."""
    if torch.compiler.is_compiling() or is_exporting() or not sites.raw.is_cpu:
        return [sites]
    count = max(torch.get_num_threads() * _SITES_PER_THREAD // sites.raw[0].numel(), 1)
    return [Sites(*part) for part in zip(*(plane.split(count) for plane in sites), strict=True)]


def _aligned(planes: Tensor) -> Tensor:
    """Mirrored past the bottom and the right, up to sides that the network takes."""
    for axis in (2, 3):
        size = planes.shape[axis]
        if is_exporting() or size % ALIGNMENT:
            places = torch.arange(
                (size + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT, device=planes.device
            )
            period = torch.full_like(places, 2 * size - 2).clamp(min=1)
            places = places % period
            planes = planes.index_select(axis, places.minimum(period - places))
    return planes


def _cropped(image: Tensor, height: int, width: int) -> Tensor:
    if not is_exporting():
        return image[..., :height, :width]
    # An exporter cannot prove that a slice of symbolic size fits.
    for axis, size in ((2, height), (3, width)):
        image = image.index_select(axis, torch.arange(size, device=image.device))
    return image

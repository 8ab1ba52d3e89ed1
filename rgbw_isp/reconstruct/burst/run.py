"""Improving the picture of a reference frame with the evidence of other frames.

The frames come one at a time and only their sums are kept, so memory does not grow with their
number. rgbw_isp/ops/evidence.py defines the sums, and rgbw_isp/nn/merger.py uses them.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rgbw_isp.base.progress import Progress
from rgbw_isp.base.threads import read_ahead
from rgbw_isp.model.geometry import Box
from rgbw_isp.model.raw_image import RawImage
from rgbw_isp.native.evidence import Comparison
from rgbw_isp.native.network import padded_planes, run_on_evidence
from rgbw_isp.nn.packed import load_packed
from rgbw_isp.nn.weight_files import shipped
from rgbw_isp.reconstruct.burst.align import Alignment, Placement
from rgbw_isp.reconstruct.burst.brackets import MovedPicture
from rgbw_isp.reconstruct.burst.flow import Flow, find_flow
from rgbw_isp.reconstruct.burst.grids import at_every_pixel
from rgbw_isp.reconstruct.burst.guide import guide_of
from rgbw_isp.reconstruct.burst.survey import SAME_EXPOSURE
from rgbw_isp.reconstruct.burst.tripod import Tripod
from rgbw_isp.reconstruct.tiles import Tile, part_of, round_up, run_tiled

# A frame that agrees in less of its area than this shows another scene, and agrees only by chance.
_LEAST_AGREEMENT = 0.2
_MOST_OTHERS = 7  # that the merger was trained to count; further frames only lower the noise


Demosaic = Callable[[RawImage], np.ndarray]


class Member(NamedTuple):
    """One frame of a burst."""

    raw: RawImage
    ceiling: float  # the level from which its samples are clipped


class Other(NamedTuple):
    load: Callable[[], Member]
    exposure: float  # roughly, over the reference's


class Merged(NamedTuple):
    rgb: np.ndarray  # (3, H, W), at the reference's exposure
    used: list[float]  # for each other frame, the share of the picture that it adds to
    others: np.ndarray  # a grid: how many of them are used
    headroom: float  # how many times as bright as the reference's white the picture can be


class _Placed(NamedTuple):
    alignment: Alignment
    placement: Placement

    @property
    def share(self) -> np.ndarray:
        return self.placement.use * self.placement.coverage


class _Merge:
    def __init__(self, reference: Member, demosaic: Demosaic) -> None:
        self.reference, self.shape, self.demosaic = reference, reference.raw.shape, demosaic
        self.guide, self.comparison = guide_of(reference.raw), Comparison(self.shape)
        size = [round_up(side) for side in self.shape]
        self.estimate, self.sums = padded_planes(3, *size), padded_planes(10, *size)
        self.set_estimate(demosaic(reference.raw))
        self.headroom, self.precision = 1.0, 0.0
        self.merged_before = False  # whether the estimate owes something to the other frames

    def set_estimate(self, rgb: np.ndarray) -> None:
        height, width = self.shape
        self.estimate[:, :height, :width] = rgb
        self.estimate[:, height:] = self.estimate[:, height - 1, None]
        self.estimate[:, :, width:] = self.estimate[:, :, width - 1, None]

    def _with_flow(self, other: Other) -> tuple[Member, Flow]:
        member = other.load()
        ceiling = min(member.ceiling / other.exposure, self.reference.ceiling)
        return member, find_flow(guide_of(member.raw) / other.exposure, self.guide, ceiling)

    def _alignment(self, member: Member, exposure: float) -> Alignment:
        # The frames that clip where the picture does say truly that it is clipped there.
        clips_alike = abs(exposure * self.headroom - 1) < 0.03
        ceiling = min(member.ceiling, self.reference.ceiling * self.headroom * exposure)
        ceiling = np.inf if clips_alike else ceiling
        return Alignment(member.raw, exposure, ceiling, self.estimate, self.comparison)

    def _placed_reference(self) -> _Placed:
        alignment = self._alignment(self.reference, 1.0)
        alignment.move_to(alignment.motion)
        self.precision = alignment.precision
        return _Placed(alignment, alignment.placement(np.ones(self.comparison.grid, np.float32)))

    def _placed(self, member: Member, exposure: float, flow: Flow) -> _Placed | None:
        """None if the frame shows another scene."""
        alignment = self._alignment(member, exposure)
        alignment.follow_camera(flow.camera)
        quieter = alignment.precision / self.precision if self.precision else 1.0
        alignment.follow_scene(flow, quieter)
        placed = _Placed(alignment, alignment.placement(alignment.agreement(quieter)))
        agrees = placed.share.sum() > _LEAST_AGREEMENT * placed.placement.coverage.sum()
        return placed if agrees else None

    def _picture_of(self, others: list[Other]) -> tuple[MovedPicture, float, float] | None:
        """That of the first of them that shows the scene, with its exposure and its ceiling."""
        for other in others:
            member, flow = self._with_flow(other)
            if placed := self._placed(member, other.exposure, flow):
                exposure = placed.alignment.exposure
                picture = MovedPicture(
                    self.demosaic(member.raw) / exposure, placed.placement, self.shape
                )
                return picture, exposure, member.ceiling / exposure
        return None

    def use_other_exposures(self, others: Sequence[Other]) -> None:
        """In a bracket, start from the darkest frame's highlights and the brightest's shadows."""
        ordered = sorted(others, key=lambda other: other.exposure)
        darker = [other for other in ordered if other.exposure < 1 / SAME_EXPOSURE]
        brighter = [other for other in ordered[::-1] if other.exposure > 2 * SAME_EXPOSURE]
        if not darker and not brighter:
            return
        self._placed_reference()
        estimate, ceiling = part_of(self.estimate, Box(0, 0, *self.shape)), self.reference.ceiling
        if self.reference.raw.samples.max() >= ceiling and (found := self._picture_of(darker)):
            found[0].give_highlights(estimate, ceiling)
            self.headroom = max(1 / found[1], 1)
        if found := self._picture_of(brighter):
            found[0].give_shadows(estimate, found[2])
            self.merged_before = True
        self.set_estimate(estimate)

    def _add(self, placed: _Placed | None) -> np.ndarray | float:
        """Returns how far the frame is present in each block."""
        if placed is None:
            return 0.0
        alignment, (motion, use, _) = placed
        self.comparison.gather(alignment.codes, alignment.table, motion, use, self.sums[:9])
        self.tripod.offer(alignment)
        return placed.share

    def gather(self, others: Sequence[Other], advance: Callable[[], None]) -> list[float]:
        """Sum every frame's evidence against the estimate, and return how much each was used."""
        self.tripod = Tripod(*self.reference)
        count, used = self._add(self._placed_reference()), []
        loaded = read_ahead(map(self._with_flow, others))
        for other, (member, flow) in zip(others, loaded, strict=True):
            share = self._add(self._placed(member, other.exposure, flow))
            count = count + share
            used.append(float(np.mean(share)))
            advance()
        self.others = np.clip(count - 1, 0, _MOST_OTHERS)
        self.sums[9] = at_every_pixel(self.others, self.sums.shape[1:])
        return used

    def improved(self, progress: Progress, settled: np.ndarray | None = None) -> np.ndarray:
        """The merger's picture. It leaves out tiles in which `settled` is 1 all over."""
        network = load_packed(shipped("merger"), "merger")

        def fill(tile: Tile, rgb: np.ndarray) -> None:
            estimate, sums = (part_of(planes, tile.window) for planes in (self.estimate, self.sums))
            if settled is None or tile.box.of(settled).min() < 1:
                run_on_evidence(network, estimate, sums, self.merged_before, tile.inner[:2], rgb)
            else:
                rgb[...] = part_of(self.estimate, tile.box)

        return run_tiled(fill, self.shape, functools.partial(progress, "merging"))

    def final(self, progress: Progress) -> np.ndarray:
        still = self.tripod.share(part_of(self.estimate, Box(0, 0, *self.shape)))
        rgb = self.improved(progress, still)
        if still is not None:
            del self.sums
            for own, plane in zip(rgb, self.demosaic(self.tripod.mean()), strict=True):
                own += still * (plane - own)
        return rgb


def merge_frames(
    reference: Member, others: Sequence[Other], demosaic: Demosaic, passes: int, progress: Progress
) -> Merged:
    """`demosaic` makes the (3, H, W) picture of one mosaic. Each pass improves the last one's."""
    merge, done = _Merge(reference, demosaic), itertools.count(1)
    merge.use_other_exposures(others)
    for number in range(passes):
        if number:
            merge.set_estimate(merge.improved(progress))
            merge.merged_before = True
            merge.sums.fill(0)
        used = merge.gather(others, lambda: progress("aligning", next(done), passes * len(others)))
    return Merged(merge.final(progress), used, merge.others, merge.headroom)

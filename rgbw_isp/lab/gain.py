"""Calibrating one gain setting of a sensor from its darks and flats."""

import collections
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import note
from rgbw_isp.base.progress import Progress
from rgbw_isp.calibration.series.darks import check_darks, count_step, measure_darks
from rgbw_isp.calibration.series.flats import check_even, measure_flats, useful_flats
from rgbw_isp.calibration.series.sampling import Exposure, Zones
from rgbw_isp.calibration.series.total import Total
from rgbw_isp.calibration.series.transfer import Transfer, measure_transfer
from rgbw_isp.lab.shots import ShotReader, Taken
from rgbw_isp.model.layouts import FILTER_LETTERS
from rgbw_isp.model.pattern import FixedPattern, strips
from rgbw_isp.model.profile import SensorProfile


def _check_distinct(frames: Sequence[Exposure]) -> None:
    """Two copies of one frame would pass for a pair without noise."""
    seen: dict[bytes, str] = {}
    for name, sample in frames:
        first = seen.setdefault(hashlib.sha1(sample[:8].tobytes()).digest(), name)
        # Frames that are clipped or blank may well be the same.
        if first != name and np.count_nonzero(np.diff(sample[:8])) > sample[:8].size / 2:
            raise InputError(f"{name}: it has the very samples of {first}, so it is a copy")


def _named(frames: Sequence[Exposure]) -> str:
    return frames[0].name + (f" and {len(frames) - 1} more" if len(frames) > 1 else "")


class Gain:
    """Gathers the shots at one ISO, and keeps what they show in `found` and `figures`."""

    def __init__(self, reader: ShotReader) -> None:
        self._reader, self._sampling = reader, reader.sampling
        self.darks: list[Exposure] = []
        self.flats: list[Exposure] = []
        self._flat_places: list[Taken] = []
        self._dark_total = Total()
        self.found = SensorProfile()
        self.figures: dict[str, Any] = {}

    def add_dark(self, taken: Taken) -> None:
        self.darks.append(Exposure(taken.name, self._sampling.of(taken.samples)))
        self._dark_total.add(taken.samples)

    def add_flat(self, taken: Taken) -> None:
        self.flats.append(Exposure(taken.name, self._sampling.of(taken.samples)))
        self._flat_places.append(taken._replace(samples=self.flats[-1].sample))

    @property
    def step(self) -> int:
        return count_step((self.darks + self.flats)[0].sample)

    def _by_filter(self, values: np.ndarray) -> dict[str, float]:
        return {FILTER_LETTERS[k]: float(values[k]) for k in self._sampling.layout.used}

    def measure_darks(self) -> None:
        if not self.darks:
            return
        _check_distinct(self.darks)
        check_darks(self.darks, self._sampling)
        darks = measure_darks(self.darks, self._dark_total.taken(), self._sampling)
        if darks.is_cut:
            note(
                "the darks are cut off at 0, so black and read noise come from the part that is "
                "left, and offsets are not measured. Raise the camera's black level if you can"
            )
        elif darks.read_noise is None:
            note("read noise and fixed offsets need two or more darks that differ")
        self.found = SensorProfile(
            black=darks.black, read_noise=darks.read_noise, offsets=darks.offsets, defects=darks.hot
        )
        self.figures |= {
            "darks": len(self.darks),
            "count_step": self.step,
            "black_by_filter": self._by_filter(darks.black_by_filter),
            "row_noise": darks.row_noise,
            "offset_spreads": darks.spreads,
            "hot_sites": int(np.count_nonzero(darks.hot)),
        }

    def check_black(self, stated: SensorProfile) -> None:
        """Even light on a sensor without colours shows only in the level of its darks."""
        if not self.darks or stated.white is None:
            return
        black, white = self.found.black.block.mean(), np.min(stated.white)
        expected = 0 if stated.black is None else stated.black.block.mean()
        if black > expected + (0.05 if expected else 0.25) * (white - expected):
            raise InputError(
                f"{self.darks[0].name}: this dark has light in it: it reads {black:.0f}, where "
                + f"black is {expected:g} and " * bool(expected)
                + f"white is {white:g}"
            )

    def _check_levels(self, transfer: Transfer, least_signal: float) -> None:
        brightest = transfer.signals.max(1)
        if self.darks and brightest.min() < -least_signal:
            raise InputError(
                f"{self.darks[0].name}: this dark has light in it: it is brighter than the flat "
                f"{self.flats[brightest.argmin()].name}"
            )
        if brightest.max() <= least_signal:
            raise InputError(f"{_named(self.flats)}: no flat has any light in it")
        is_lit = transfer.signals > least_signal
        if not (transfer.unclipped & is_lit).any():
            raise InputError(
                f"{_named(self.flats)}: every flat is clipped: add some with less light"
            )
        for index in np.flatnonzero(is_lit.any(0) & ~(transfer.unclipped & is_lit).any(0)):
            note(f"{FILTER_LETTERS[index]} is clipped in every flat, so its sites are not measured")

    def _summed(self, added: np.ndarray, dark: FixedPattern, progress: Progress) -> np.ndarray:
        """The sum, less `dark`, of the flats that `added` (flats, K) marks for each filter."""
        numbers, indices = np.flatnonzero(added.any(1)), self._sampling.indices
        sums: dict[tuple[bool, ...], Total] = collections.defaultdict(Total)
        again = self._reader.again([self._flat_places[number] for number in numbers])
        for done, (number, taken) in enumerate(zip(numbers, again, strict=True)):
            progress("adding flats", done, len(numbers))
            sums[tuple(added[number])].add(taken.samples)
        totals = {filters: total.taken() for filters, total in sums.items()}
        signal = next(iter(totals.values()))
        for strip in strips(indices.shape):
            floor = dark.over(strip, indices.shape[1])
            for filters, total in totals.items():
                total[strip] -= floor * np.float32(sums[filters].frames)
                for index in set(self._sampling.layout.used) - set(np.flatnonzero(filters)):
                    total[strip] *= indices[strip] != int(index)
                if total is not signal:
                    signal[strip] += total[strip]
        return signal

    def _note_untold(self, transfer: Transfer, known: SensorProfile) -> None:
        if transfer.white is None and known.white is None:
            note("no flat is saturated, so the white level is not measured")
        if not transfer.curve.groups:
            note("no two flats have the same exposure, so electrons per count are not measured")
        elif transfer.counts_per_electron is None:
            note("the flats' noise does not grow with their level, so it shows no electrons")

    def _curve_points(self, transfer: Transfer, zones: Zones) -> dict[str, list[list[float]]]:
        """Each filter's signal and variance at each exposure."""
        return {
            FILTER_LETTERS[index]: [
                [float(f"{zones.by_filter(values, index):.5g}") for values in point]
                for point in zip(transfer.curve.signals, transfer.curve.variances, strict=True)
            ]
            for index in np.unique(zones.filters)
        }

    def measure_flats(self, known: SensorProfile, per_site: bool, progress: Progress) -> None:
        """`known` has this gain's dark level. With `per_site`, the whole flats are added up too."""
        if not self.flats:
            return
        sampling, (height, width) = self._sampling, self._sampling.indices.shape
        _check_distinct(self.flats)
        dark = (known.offsets or FixedPattern())._replace(
            block=known.black and known.black.block[..., 0]
        )
        floor = dark.over(slice(*sampling.rows.indices(height)), width)
        zones, stated_white = Zones(sampling, known.defects), known.white and np.min(known.white)
        transfer = measure_transfer(
            self.flats,
            zones,
            sampling.layout.filters,
            floor if known.black else None,
            known.read_noise,
            stated_white,
        )
        least_signal = 3 * max(self.step, 0 if known.read_noise is None else known.read_noise.max())
        self._check_levels(transfer, least_signal)
        added = useful_flats(transfer, least_signal)
        for number in np.flatnonzero(added.any(1)):
            check_even(self.flats[number], floor, sampling)
        self._note_untold(transfer, known)
        self.found = self.found.replace(
            white=transfer.white, counts_per_electron=transfer.counts_per_electron
        )
        if transfer.read_noise:
            self.found = self.found.replace(
                read_noise=np.full(sampling.layout.filters, transfer.read_noise)
            )
        self.figures |= {
            "flats": len(self.flats),
            "count_step": self.step,
            "exposures": len(transfer.curve.groups),
            "linearity_error": transfer.linearity_error,
            "transfer_curve": self._curve_points(transfer, zones),
        }
        if not per_site:
            return
        numbers = np.flatnonzero(added.any(1))
        flats = measure_flats(
            [self.flats[number] for number in numbers],
            (transfer.signals * added)[numbers],
            self._summed(added, dark, progress),
            floor,
            sampling,
        )
        hot = np.zeros_like(flats.dead) if known.defects is None else known.defects
        self.figures["dead_sites"] = int(np.count_nonzero(flats.dead > hot))
        self.found = self.found.replace(defects=flats.dead | hot)
        if known.black:
            self.found = self.found.replace(response=flats.response, shading=flats.shading)
            self.figures["response_spreads"] = flats.spreads
        else:
            note("shading and each site's gain need a black level: add darks, or pass --black")

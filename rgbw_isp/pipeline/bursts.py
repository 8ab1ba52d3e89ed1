"""Opening sources for a pipeline that merges: each frame that comes out knows its companions."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.notes import collecting, note
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.calibration.noise import estimate_noise
from rgbw_isp.calibration.resolver import with_stated
from rgbw_isp.correction.automatic import repair_defects
from rgbw_isp.model.facts import Fact
from rgbw_isp.model.frame import Companion, Frame, Kind
from rgbw_isp.model.layouts import WHITE
from rgbw_isp.model.stack import spread
from rgbw_isp.pipeline.burst_source import Entry, Found, check_alike, entries_of
from rgbw_isp.pipeline.runner import final_frame
from rgbw_isp.pipeline.stage import Stage
from rgbw_isp.pipeline.stages.corrections import RepairDefects
from rgbw_isp.pipeline.stages.merge import Merge
from rgbw_isp.reconstruct.burst.frames import as_mosaic
from rgbw_isp.reconstruct.burst.survey import Look, best_reference, look_at, relative_exposures

_SURVEYED_FRAMES = 16  # of a video, for its hot sites
_FRAMES_THAT_SHOW_DEFECTS = 4  # in their mean, better than any one of them does
_SAME_NOISE = 0.1  # frames that differ less in exposure share the reference's estimate of the noise
_KEPT_BYTES = 400 * 2**20  # of a video's corrected frames, which the next windows need again


class Burst:
    """`stages` are those that each frame still needs before it is merged."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self.entries: list[Entry] = []
        self.looks: list[Look] = []
        self.hot_sites = np.empty(0, int)  # flat positions

    def _levelled(self, frame: Frame, like: Frame | None) -> Frame:
        end = next((n + 1 for n, stage in enumerate(self.stages) if stage.produces == Kind.RAW), 0)
        return final_frame(self.stages[:end], _with_filters_of(frame, like), silent)

    def survey(self, frames: Iterator[Found], least: int, progress: Progress) -> None:
        """Look at each of at `least` so many frames, and refuse those that do not belong."""
        first, total = None, np.zeros((), np.float32)
        for entry, stored in frames:
            with entry.named(), collecting([]):  # the reference tells the notes
                frame = self._levelled(stored or entry.read(), first)
                check_alike(frame, first or frame, (self.entries or [entry])[0].name)
            if first:
                total += frame.pixels
            else:
                first, total = frame, frame.pixels.copy()
            self.entries.append(entry)
            self.looks.append(look_at(as_mosaic(frame).raw, frame.ceiling))
            progress("reading", len(self.entries), max(least, frame.shot.frames, len(self.entries)))
        assert first
        if first.is_mosaic and len(self.entries) > 1:
            total /= len(self.entries)
            self._find_hot_sites(first.with_raw(samples=total, bounds=None))

    def _find_hot_sites(self, mean: Frame) -> None:
        """In the frames' mean the noise is lower and a moving scene is smeared, but they stay."""
        for stage in self.stages:
            if isinstance(stage, RepairDefects) and stage.detect:
                raw = mean.raw.replace(noise=estimate_noise(mean.raw))
                # The more frames, the fewer specks the mean has of its own.
                lenience = max(2 / 3, len(self.entries) ** -0.2)
                found = repair_defects(raw, lenience * stage.threshold).raw.missing
                self.hot_sites = self.hot_sites if found is None else np.flatnonzero(found)

    def with_hot_sites(self, frame: Frame) -> Frame:
        if not len(self.hot_sites):
            return frame
        listed = frame.sensor.defects
        defects = np.zeros(frame.pixels.shape, bool) if listed is None else listed.copy()
        defects.flat[self.hot_sites] = True
        return frame.with_sensor(defects=defects)

    def corrected(self, entry: Entry, exposure: float, like: Frame) -> Frame:
        """A companion of the frame `like`."""
        stages = self.stages
        if len(self.entries) >= _FRAMES_THAT_SHOW_DEFECTS:
            # What stands out in only one frame disagrees with the reference, and is dropped anyway.
            stages = [
                s.changed({"detect": False}) if isinstance(s, RepairDefects) else s for s in stages
            ]
        with entry.named():
            frame = _with_filters_of(self.with_hot_sites(entry.read()), like)
            if abs(exposure - 1) < _SAME_NOISE and frame.has_layout and frame.noise is None:
                frame = frame.with_raw(noise=like.noise)
            return final_frame(stages, frame, silent)


def _with_filters_of(frame: Frame, like: Frame | None) -> Frame:
    """One sensor has one W response, so it is estimated once."""
    if like is None or not like.has_layout:
        return frame
    response = Fact(like.raw.responses[WHITE], "estimate")
    return frame.replace(sensor=with_stated(frame.sensor, white_response=response))


def _into_one(burst: Burst, stage: Merge) -> Iterator[Frame]:
    count, exposures = len(burst.entries), relative_exposures(burst.looks)
    chosen = stage.given("reference")
    if chosen.value is None:
        chosen = Fact(best_reference(burst.looks, exposures), "estimate")
    elif chosen.value >= count:
        raise InputError(f"there is no frame {chosen.value}: the frames are 0 to {count - 1}")
    ratios = enumerate(zip(burst.entries, exposures / exposures[chosen.value], strict=True))
    companions = tuple(
        Companion(number, ratio, functools.partial(burst.corrected, entry, ratio))
        for number, (entry, ratio) in ratios
        if number != chosen.value
    )
    frame = burst.with_hot_sites(burst.entries[chosen.value].read())
    frame = frame.replace(companions=companions).with_shot(frames=1, number=chosen.value)
    yield frame.noting(reference=chosen, frames=Fact(count, "file"))


def _each_with_neighbours(
    burst: Burst, entries: list[Entry], window: int, only: int | None, progress: Progress
) -> Iterator[Frame]:
    count = len(entries)
    if count == 1 and window > 1:
        note("--window merges the frames of one stack, but this file has only one")
    if only is not None and not 0 <= only < count:
        raise InputError(f"there is no frame {only}: the frames are 0 to {count - 1}")
    surveyed = [entries[n] for n in spread(count, _SURVEYED_FRAMES if window > 1 else 1)]
    burst.survey(((entry, None) for entry in surveyed), len(surveyed), progress)
    kept: dict[int, Frame] = {}

    def corrected(number: int, first: int, like: Frame) -> Frame:
        for passed in [n for n in kept if n < first]:
            del kept[passed]
        frame = kept.get(number) or burst.corrected(entries[number], 1, like)
        if len(kept) * frame.pixels.nbytes < _KEPT_BYTES:
            kept[number] = frame
        return frame

    for number in range(count) if only is None else [only]:
        # At the ends the window slides inwards, so that every frame is equally clean.
        first = max(min(number - window // 2, count - window), 0)
        others = [n for n in range(first, min(first + window, count)) if n != number]
        companions = tuple(Companion(n, 1, functools.partial(corrected, n, first)) for n in others)
        frame = burst.with_hot_sites(entries[number].read())
        yield frame.replace(companions=companions).with_shot(frames=count, number=number)


def merging_frames(
    stage: Merge,
    earlier: Sequence[Stage],
    sources: Sequence[Any],
    read_first: Callable[[Any], Frame],
    only: int | None,
    progress: Progress,
) -> Iterator[Frame]:
    """The reference of a burst, or each frame of a video, or `only` that one of it."""
    burst, frames = Burst(earlier), entries_of(sources, read_first)
    if stage.window is None:
        burst.survey(frames, len(sources), progress)
        return _into_one(burst, stage)
    entries = [entry for entry, _ in frames]
    return _each_with_neighbours(burst, entries, stage.window, only, progress)

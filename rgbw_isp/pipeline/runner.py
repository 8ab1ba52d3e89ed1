"""The one runner: it checks the order of stages, opens their source, and runs them."""

from collections.abc import Iterable, Iterator, Sequence

from rgbw_isp.base.errors import InputError
from rgbw_isp.base.progress import Progress
from rgbw_isp.model.frame import Frame, Kind
from rgbw_isp.pipeline.source import Source
from rgbw_isp.pipeline.stage import Stage
from rgbw_isp.pipeline.stages.reading import Read


def check_order(stages: Sequence[Stage], kinds: Iterable[Kind] = tuple(Kind)) -> None:
    """Refuse stages that cannot follow each other when one of `kinds` goes in."""
    possible, labels = set(kinds), set()
    for position, stage in enumerate(stages):
        if stage.label in labels:
            raise InputError(f"two stages are called {stage.label}: give one a name of its own")
        labels.add(stage.label)
        if not stage.takes() and position:
            raise InputError(f"the stage {stage.label} must come first")
        if stage.takes() and possible.isdisjoint(stage.takes()):
            raise InputError(
                f"the stage {stage.label} takes {' or '.join(stage.takes())}, "
                f"but in that place it would get {' or '.join(sorted(possible))}"
            )
        check_order(stage.inner_stages(), possible)
        possible = {stage.produces} if stage.produces else possible.intersection(stage.takes())


def open_source(
    stages: Sequence[Stage], source: Source, only: int | None
) -> tuple[Iterator[Frame], Sequence[Stage]]:
    """The frames to work on, or `only` that one, and the stages that they still need."""
    reader = stages[0] if stages and isinstance(stages[0], Read) else None
    if not isinstance(source, Frame):
        check_order(stages, [Kind.SAMPLES])
        return (reader or Read.model_construct()).frames(source, only), stages
    if reader:
        labels = [stage.label for stage in stages]
        done = [name for name in source.history if name in labels]
        stages = stages[labels.index(done[-1]) + 1 if done else 1 :]
    check_order(stages, [source.kind])
    return iter([source.with_shot(frames=1)]), stages


def run_stages(stages: Sequence[Stage], frame: Frame, progress: Progress) -> Iterator[Frame]:
    """The frame after each stage, in turn. Its `history` ends with that stage's label."""
    for stage in stages:
        frame = stage.apply(frame, progress).replace(history=(*frame.history, stage.label))
        yield frame


def final_frame(stages: Sequence[Stage], frame: Frame, progress: Progress) -> Frame:
    for result in run_stages(stages, frame, progress):
        frame = result
    return frame

"""`merge`, for scripts."""

from typing import Any

from rgbw_isp.base.errors import check_choice
from rgbw_isp.base.progress import Progress, silent
from rgbw_isp.model.frame import Frame
from rgbw_isp.pipeline.pipeline import Pipeline
from rgbw_isp.pipeline.stages.demosaic import Demosaic
from rgbw_isp.pipeline.stages.reading import Levels, Read


def merge(
    sources: Any,
    pipeline: Pipeline | None = None,
    *,
    reference: int | None = None,
    until: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Frame:
    """One picture from a burst or a bracket, as `rgbw-isp merge` makes it.

    `sources` is a stack, a folder, or a list of raws. `reference` counts from 0, and is the
    sharpest frame unless given. `options` are keys of the stages `read`, `levels` and `demosaic`,
    and `pipeline` holds any other settings. With `until="demosaic"`, the result is sensor RGB.
    The fact `frames_used` says for how much of the picture each frame was used.

    >>> scene = np.kron(np.random.default_rng(0).random((8, 8, 3)), np.ones((8, 8, 1)))
    >>> picture = merge(simulate_burst(scene, 3, shake=2), method="fast", reference=0)
    >>> picture.data.shape, len(picture.facts["frames_used"].value)
    ((64, 64, 3), 3)
    """
    chosen = {} if reference is None else {"reference": reference}
    changes: dict[str, dict[str, Any]] = {"merge": chosen | {"window": None}}
    owners = {key: kind.type for kind in (Read, Levels, Demosaic) for key in kind.model_fields}
    for key, value in options.items():
        changes.setdefault(owners[check_choice("keyword", owners, key)], {})[key] = value
    configured = (pipeline or Pipeline()).configure(**changes)
    return configured.run(sources, until=until, progress=progress)

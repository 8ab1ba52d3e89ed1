"""The demosaicing methods by name. A new method is one more row here."""

import functools
from typing import NamedTuple

from rgbw_isp.base.errors import check_choice
from rgbw_isp.reconstruct.learned.settings import DipSettings, FastSettings
from rgbw_isp.reconstruct.paper.recipe import PaperRecipe
from rgbw_isp.reconstruct.settings import Settings, described


class Method(NamedTuple):
    settings: type[Settings]
    # Maps a RawImage, the settings and a Progress to (3, H, W) float32 colours. It is given by
    # name, so that only the method in use is imported.
    function: str
    uses_bounds: bool = False  # whether it knows what a clipped sample still says


METHODS = {
    "dip": Method(DipSettings, "rgbw_isp.reconstruct.learned.run:dip", uses_bounds=True),
    "fast": Method(FastSettings, "rgbw_isp.reconstruct.learned.run:fast", uses_bounds=True),
    "classic": Method(Settings, "rgbw_isp.reconstruct.classic:classic", uses_bounds=True),
    "dip-paper": Method(PaperRecipe, "rgbw_isp.reconstruct.paper.run:dip_paper"),
}
ALL_SETTINGS = {k: v for method in METHODS.values() for k, v in described(method.settings).items()}

check_method = functools.partial(check_choice, "method", METHODS)


def methods_taking(key: str) -> list[str]:
    """The methods that use a setting, or that may be given it and ignore it."""
    if key not in ALL_SETTINGS or not ALL_SETTINGS[key][1].exclusive:
        return list(METHODS)
    return [name for name, method in METHODS.items() if key in described(method.settings)]

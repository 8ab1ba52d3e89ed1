"""The one place that decides which source a value comes from."""

import dataclasses
from collections.abc import Callable
from typing import Any, get_args

from rgbw_isp.model.facts import Fact, Source
from rgbw_isp.model.profile import SensorProfile


def resolve(*stated: Fact, estimate: Callable[[], Any] = lambda: None, assumed: Any = None) -> Fact:
    """An option beats a config, which beats a profile, which beats the file.

    A stated value of None says nothing, and of two from one source the first wins. Only if no
    source states a value is `estimate` called. It returns None if it cannot tell.

    >>> resolve(Fact(256, "file"), Fact(64, "config"), Fact(None, "option"))
    Fact(value=64, source='config')
    """
    known = [fact for fact in stated if fact.value is not None]
    if known:
        return min(known, key=lambda fact: get_args(Source).index(fact.source))
    value = estimate()
    return Fact(assumed, "assumed") if value is None else Fact(value, "estimate")


def with_stated(sensor: SensorProfile, **stated: Fact) -> SensorProfile:
    """The sensor, with each of these values that beats the one it has."""
    chosen = {name: resolve(fact, sensor.fact(name)) for name, fact in stated.items()}
    chosen = {name: fact for name, fact in chosen.items() if fact.value is not None}
    return dataclasses.replace(
        sensor,
        sources={**sensor.sources, **{name: fact.source for name, fact in chosen.items()}},
        **{name: fact.value for name, fact in chosen.items()},
    )


def with_profile(sensor: SensorProfile, profile: SensorProfile) -> SensorProfile:
    values = {name: value for name, value in vars(profile).items() if name != "sources"}
    return with_stated(sensor, **{name: Fact(value, "profile") for name, value in values.items()})

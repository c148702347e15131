"""Laying a candidate's settings over `base`, and the grid's over both, so that none gets lost.

`opt: adam` and `opt.lr: 0.1` are a group and its member, as Hydra has them. One mapping cannot
hold both under `opt`, so such settings stand side by side under their dotted keys.
"""

import functools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from oneread.platform.settings import MAX_DEPTH, Config, merge
from oneread.platform.values import flatten
from oneread.platform.yaml_file import Place


@dataclass(frozen=True)
class Layer:
    place: Place
    """In the study file, such as `("base",)` or `("grid", "opt.lr")`."""
    settings: Config

    @classmethod
    def of_grid(cls, key: str, value: Any, under: str = "grid") -> "Layer":
        """One value of a key that varies, under `grid` or under `space`."""
        for step in reversed(key.split(".")):
            value = {step: value}
        return cls((under, key), value)

    @property
    def grid_key(self) -> str:
        return str(self.place[1]) if self.place[0] in ("grid", "space") else ""


@dataclass(frozen=True)
class Setting:
    key: str
    value: Any
    layer: Layer

    def __str__(self) -> str:
        value = json.dumps(self.value, ensure_ascii=False)
        return f"`{self.key:.80}: {value:.60}` under `{self.layer.place[0]}`"


@dataclass(frozen=True)
class Combined:
    config: Config
    replaced: list[tuple[Setting, Setting]]
    """Each setting that gave way where its author may not expect that, and what took its place."""


class Clash(Exception):
    def __init__(self, one: Setting, other: Setting) -> None:
        super().__init__(f"{one} and {other} cannot both reach the task.")
        self.place = (other if other.layer.grid_key else one).layer.place


def combine(layers: Sequence[Layer], is_argument: Callable[[str], bool]) -> Combined:
    """`is_argument` says whether the task gets a dotted key as an argument of its own."""
    config: Config = functools.reduce(merge, (layer.settings for layer in layers), {})
    meant, replaced = _latest(layers)
    merged = flatten(config)
    # `opt: {lr: 1}` and `opt.lr: 2` give one argument, whose value must be the later layer's.
    kept = {
        key
        for key, setting in meant.items()
        if key in merged and _differ(merged[key], setting.value) and is_argument(key)
    }
    dropped = set()
    for group, member in _groups_and_members(meant) if meant.keys() - merged.keys() else []:
        if group.key in merged and member.key in merged:
            continue
        if isinstance(group.value, str) and is_argument(group.key) and is_argument(member.key):
            kept |= {group.key, member.key}
            continue
        is_off = group.value is None or group.value is False
        reaches_into_group = len(member.layer.grid_key) > len(group.key)
        if reaches_into_group and not (is_off and group.layer.place == ("base",)):
            raise Clash(group, member)
        if group.layer.grid_key and member.layer.grid_key:
            raise Clash(group, member)
        old, new = sorted((group, member), key=lambda setting: layers.index(setting.layer))
        dropped.add(old.key)
        if not is_off:
            replaced.append((old, new))
    roots = {_root(key) for key in kept}
    present = (merged.keys() | kept) - dropped
    dotted = [key for key in meant if _root(key) in roots and key in present]
    config = {key: value for key, value in config.items() if _root(key) not in roots}
    config |= {key: meant[key].value for key in sorted(dotted, key=lambda key: key.count("."))}
    return Combined(config, replaced)


def _latest(layers: Sequence[Layer]) -> tuple[dict[str, Setting], list[tuple[Setting, Setting]]]:
    """The last setting of each dotted key, and a candidate's settings that the grid overrules."""
    latest: dict[str, Setting] = {}
    overruled = []
    for layer in layers:
        for key, value in flatten(layer.settings).items():
            old, new = latest.get(key), Setting(key, value, layer)
            if old and value == {}:  # merging an empty mapping sets nothing
                continue
            if old and layer.grid_key and old.value != {} and _differ(old.value, value):
                if old.layer.grid_key:
                    raise Clash(old, new)
                if old.layer.place[0] == "candidates":
                    overruled.append((old, new))
            latest[key] = new
    return latest, overruled


def _groups_and_members(settings: dict[str, Setting]) -> Iterator[tuple[Setting, Setting]]:
    for key, member in settings.items():
        steps = key.split(".", 2 * MAX_DEPTH)
        for end in range(1, len(steps)):
            group = settings.get(".".join(steps[:end]))
            if group and group.value != {}:
                yield group, member


def _root(key: str) -> str:
    return key.partition(".")[0]


def _differ(one: Any, other: Any) -> bool:
    """As JSON, which tells 1 from true."""
    return one is not other and json.dumps(one) != json.dumps(other)

"""The best configs of an exploration, as a study's candidates."""

import json
import re
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from oneread.errors import InputError
from oneread.platform.words import count, some
from oneread.steps.init import roles
from oneread.steps.init.exploration import Exploration, rank
from oneread.steps.init.task_draft import TaskDraft


@dataclass(frozen=True)
class Chosen:
    shared: dict[str, Any]
    """The parameters on which all of them agree."""
    configs: dict[str, dict[str, Any]]
    remarks: dict[str, str]
    checks: list[str]


def choose(exploration: Exploration, maximize: bool, top: int, task: TaskDraft | None) -> Chosen:
    names = list(dict.fromkeys(key for trial in exploration.tried for key in trial.params))
    dropped = [key for key in names if _is_no_setting(key, exploration, task)]
    tried = [replace(t, params=_config(t.params, dropped, task)) for t in exploration.tried]
    best = rank(tried, maximize)[:top]
    if not best:
        raise InputError(
            f"None of the {count(len(tried), 'trial')} in `{exploration.name}` ran to its end with "
            "a finite value. Let some finish, or choose another with `--name`."
        )
    checks = [f"Left out of the candidates: {some(dropped, 10)}."] if dropped else []
    if task and (unknown := [k for k in names if k not in dropped and not _key(k, task)]):
        checks.append(f"The script has no option for {some(unknown, 10)}. Rename or delete them.")
    shared = {
        key: value
        for key, value in best[0].params.items()
        if len(best) > 1 and all(_same(other.params.get(key, ...), value) for other in best)
    }
    configs: dict[str, dict[str, Any]] = {}
    remarks = {}
    for config in best:
        name = re.sub(r"[^\w.=-]+", "-", config.name).strip("-")[:60] or "run"
        while name in configs:
            name += f"-{len(configs) + 1}"
        configs[name] = {k: v for k, v in config.params.items() if k not in shared}
        remarks[name] = f"{fmean(config.values):.6g}"
        if len(config.values) > 1:
            remarks[name] += f", the mean of {len(config.values)}"
    return Chosen(shared, configs, remarks, checks)


def used_seeds(exploration: Exploration) -> set[int]:
    everything = [*(trial.params for trial in exploration.tried), *exploration.other_params]
    values = (str(v) for params in everything for k, v in params.items() if roles.of(k) == "seed")
    return {int(text) for text in values if text.isdecimal()}


def _same(one: Any, other: Any) -> bool:
    return type(one) is type(other) and one == other


def _is_no_setting(key: str, exploration: Exploration, task: TaskDraft | None) -> bool:
    """The study gives each run its seed and its paths."""
    values = [trial.params[key] for trial in exploration.tried if key in trial.params]
    role, is_text = roles.of(key), all(isinstance(value, str) for value in values)
    if role == "seed":
        return True
    if task is None:
        return role == "fold" or (role in ("out", "test") and is_text)
    if _key(key, task):
        return role == "fold"
    is_constant = len({json.dumps(value) for value in values}) == 1
    return is_constant or role == "fold" or _plain(key) in task.filled


def _plain(name: str) -> str:
    return roles.plain(name).replace("/", ".")


def _key(name: str, task: TaskDraft) -> str | None:
    """`lr` may stand for the one key that ends in it, such as `model.optimizer.lr`."""
    if (plain := _plain(name)) in task.keys:
        return plain
    longer = [key for key in task.keys if key.endswith(f".{plain}")]
    return longer[0] if len(longer) == 1 else None


def _config(params: dict[str, Any], dropped: list[str], task: TaskDraft | None) -> dict[str, Any]:
    config = {}
    for name, value in params.items():
        if name in dropped:
            continue
        if task and (known := _key(name, task)):
            name, translate = task.keys[known]
            value = translate(value)
        config[name] = value
    return config

"""What is the same for every cell of a study. The first cell that needs a part works it out."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from oneread.task import InputError

from .anchoring import anchor_forecast, anchor_outlook, fit_anchor
from .arrays import Flags, Floats
from .baselines.fixed import Ridge
from .cache import Arrays, cached
from .data.normalizer import Normalizer
from .data.spec import DataSpec
from .data.windows import Batch, Windows
from .forecaster import forecast
from .metrics import Errors
from .model.anchor import Anchor
from .phases import study_masks
from .references import TRIVIAL
from .views import views

MAX_OUTLOOK_VALUES = 4_000_000
"""Val windows times horizons times sensors. The outlooks of this many take about 250 MB."""


@dataclass(frozen=True)
class SharedWork:
    spec: DataSpec
    normalizer: Normalizer
    train: Windows
    val: Windows
    cache: Path | None

    @cached_property
    def anchor(self) -> Anchor:
        def fit() -> Arrays:
            fitted = fit_anchor(self.normalizer, self.spec, self.train)
            return {name: tensor.numpy() for name, tensor in fitted.state_dict().items()}

        stored, anchor = self._once("anchor", fit), Anchor(self.normalizer, self.spec)
        anchor.load_state_dict({name: torch.from_numpy(array) for name, array in stored.items()})
        return anchor

    def references(self) -> dict[str, float]:
        """The val RMSE of the forecasts that the gate sets a model against."""
        stored = self._once("references", self._references)
        return {f"reference/{name}": float(rmse) for name, rmse in stored.items()}

    def anchor_rmse(self) -> float:
        """On val, without any network."""

        def score() -> Arrays:
            anchor = self.anchor
            return {
                "rmse": _rmse(self.val, lambda b: anchor_forecast(anchor, b, self.val.horizons))
            }

        return float(self._once("anchor-rmse", score)["rmse"])

    def views(self, adapting: bool) -> Iterator[tuple[str, Batch, Floats | None]]:
        """Each batch of each view of val, with the anchor's outlook where that is kept."""

        def look() -> Arrays:
            batches = (batch for _, batch in views(self.val, self.spec, self._masks_of))
            return {str(at): anchor_outlook(self.anchor, one) for at, one in enumerate(batches)}

        size = len(self.val) * len(self.spec.horizons) * len(self.spec.sensors)
        outlooks = self._once("outlooks", look) if adapting and size <= MAX_OUTLOOK_VALUES else {}
        for at, (name, batch) in enumerate(views(self.val, self.spec, self._masks_of)):
            yield name, batch, outlooks.get(str(at))

    def _masks_of(self, batch: Batch) -> Flags:
        bits = np.unpackbits(self._masks[batch.indices], 1, count=batch.values[0].size)
        return bits.view(bool).reshape(batch.values.shape)

    @cached_property
    def _masks(self) -> NDArray[np.uint8]:
        def draw() -> Arrays:
            masks = (study_masks(batch, self.spec) for batch in self.val.batches())
            return {"bits": np.concatenate([np.packbits(m.reshape(len(m), -1), 1) for m in masks])}

        return self._once("masks", draw)["bits"]

    def _references(self) -> Arrays:
        val = self.val
        found = {
            name: _rmse(val, partial(rule, horizons=val.horizons)) for name, rule in TRIVIAL.items()
        }
        try:
            ridge = Ridge(self.spec)
        except InputError:  # it would have too many features, and the gate says so
            return found
        ridge.fit(self.train, self.train.spread(None))
        return found | {"ridge": _rmse(val, lambda batch: forecast(ridge, batch)[0])}

    def _once(self, name: str, make: Callable[[], Arrays]) -> Arrays:
        return cached(self.cache, name, self._inputs, make) if self.cache else make()

    @cached_property
    def _inputs(self) -> list[str]:
        digest = hashlib.sha256()
        for windows in (self.train, self.val):
            for array in (windows.sensors, windows.actions, windows.starts):
                digest.update(np.ascontiguousarray(array).data)
        # The two kinds of normalizer differ only in what the encoder sees.
        unread = {"__all__": {"center", "scale"}}
        channels = self.normalizer.model_dump_json(
            exclude={"kind": True, "sensors": unread, "actions": unread}
        )
        libraries = [np.__version__, torch.__version__, torch.backends.cpu.get_cpu_capability()]
        return [digest.hexdigest(), channels, self.spec.model_dump_json(), *libraries]


def _rmse(val: Windows, mean: Callable[[Batch], Floats]) -> Floats:
    errors = (Errors.of(batch.truth, mean(batch)) for batch in val.batches())
    return np.array(sum(errors, Errors.none()).rmse)

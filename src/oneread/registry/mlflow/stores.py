"""MLflow's SQL stores, with rules checked on the way in and locations resolved on the way out."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from mlflow.entities import Experiment, LoggedModel, Run, RunInfo, RunTag, Trace, TraceInfo
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as StockModelStore
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as StockTrackingStore
from mlflow.utils.mlflow_tags import MLFLOW_ARTIFACT_LOCATION

from oneread.errors import OnereadError
from oneread.protocol.gates import LockRefused
from oneread.registry.mlflow import guards, names, serving

if TYPE_CHECKING:
    from oneread.registry.storage import Storage

C = TypeVar("C", bound=type)

# MLflow derives new locations from what its own methods return, and those must stay relative.
_inside = ContextVar("inside_store", default=False)


def _guarded(table: dict[str, guards.Rule]) -> Callable[[C], C]:
    def decorate(store: C) -> C:
        for name, method in inspect.getmembers(store, inspect.isfunction):
            plain = inspect.isfunction(inspect.getattr_static(store, name))
            wanted = name in table or not name.startswith("_")
            if plain and wanted and not inspect.iscoroutinefunction(method):
                setattr(store, name, _wrap(method, table.get(name)))
        return store

    return decorate


def _wrap(method: Callable[..., Any], rule: guards.Rule | None) -> Callable[..., Any]:
    signature = inspect.signature(method) if rule else None

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **options: Any) -> Any:
        if rule and signature:
            with self.storage.ledger.reading() as tx:
                if reason := rule(tx, signature.bind(self, *args, **options).arguments):
                    raise serving.refusal(f"Refused by oneread. {reason}")
        outermost = not _inside.get()
        token = _inside.set(True)
        try:
            result = method(self, *args, **options)
        finally:
            _inside.reset(token)
        # Over HTTP the stored form is already what a stock client understands.
        return _resolve(result, self.root) if outermost and self.root else result

    return wrapper


def _resolve(value: Any, root: str) -> Any:
    match value:
        case str() if value.startswith(f"{names.ARTIFACTS}/"):
            return root + value.removeprefix(names.ARTIFACTS)
        case list():
            for item in value:
                _resolve(item, root)
        case Run() | Trace():
            _resolve(value.info, root)
        case RunInfo():
            value._artifact_uri = _resolve(value.artifact_uri, root)
        case Experiment() | LoggedModel():
            value._artifact_location = _resolve(value.artifact_location, root)
        case ModelVersion():
            value._source = _resolve(value.source, root)
        case RegisteredModel():
            _resolve(value.latest_versions, root)
        case TraceInfo() if location := value.tags.get(MLFLOW_ARTIFACT_LOCATION):
            value.tags[MLFLOW_ARTIFACT_LOCATION] = _resolve(location, root)
    return value


class _OnWorkspace:
    def _attach(self, storage: "Storage") -> str:
        self.storage = storage
        self.root = None if storage in serving.served else storage.access.artifact_uri
        return storage.url.render_as_string(hide_password=False)


@_guarded(guards.TRACKING)
class _TrackingStore(_OnWorkspace, StockTrackingStore):
    def __init__(self, storage: "Storage") -> None:
        super().__init__(self._attach(storage), f"{names.ARTIFACTS}/")


class TrackingStore(_TrackingStore):
    """Training scripts name their run by a tag, and a refusal would cost them the cell."""

    def set_tag(self, run_id: str, tag: RunTag) -> None:
        super().set_tag(run_id, self._keeping_the_name(run_id, tag))

    def log_batch(self, run_id: str, metrics: Any, params: Any, tags: Any) -> None:
        kept = [self._keeping_the_name(run_id, tag) for tag in tags]
        super().log_batch(run_id, metrics, params, kept)

    def _keeping_the_name(self, run_id: str, tag: RunTag) -> RunTag:
        if tag.key == names.RUN_NAME:
            with self.storage.ledger.reading() as tx:
                if guards.open_name(tx, run_id):
                    return RunTag(names.GIVEN_NAME, tag.value)
        return tag


@_guarded(guards.MODELS)
class _ModelStore(_OnWorkspace, StockModelStore):
    def __init__(self, storage: "Storage") -> None:
        super().__init__(self._attach(storage))


class ModelStore(_ModelStore):
    def __init__(self, storage: "Storage", lock: Callable[[str, int, None], object]) -> None:
        super().__init__(storage)
        self._lock_version = lock

    def set_registered_model_alias(self, name: str, alias: str, version: str) -> None:
        """Setting `locked` on a study's model is `oneread lock`."""
        with self.storage.ledger.reading() as tx:
            promoting = alias.lower() == names.LOCKED and alias.isascii()
            promoting = promoting and tx.is_frozen("model", name)
            state = tx.state(name) if promoting else None
        if state is None:
            super().set_registered_model_alias(name, alias, version)
        elif state.declared is None or state.result:
            raise serving.refusal(
                f"Refused by oneread. No version of `{name}` can be promoted now."
            )
        else:
            number = int(self.get_model_version(name, version).version)
            try:
                self._lock_version(name, number, None)
            except OnereadError as error:
                # The UI shows this as one paragraph, where the passed gates would bury the rest.
                text = error.brief if isinstance(error, LockRefused) else str(error)
                raise serving.refusal(f"Refused by oneread. {text}") from None

    def create_model_version(
        self,
        name: str,
        source: str,
        run_id: str | None = None,
        tags: Any = None,
        *args: Any,
        **options: Any,
    ) -> Any:
        """A copy of one of oneread's versions carries no stage, and its source stays relative."""
        kept = [tag for tag in tags or [] if not tag.key.lower().startswith("oneread.")]
        if self.root and source.startswith(f"{self.root}/"):
            source = names.ARTIFACTS + source.removeprefix(self.root)
        return super().create_model_version(name, source, run_id, kept, *args, **options)

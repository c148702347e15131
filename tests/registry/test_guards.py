"""Every known way to alter the record through MLflow, judged by its effect."""

import contextlib
import inspect
import os
import subprocess
import sys
from importlib.metadata import EntryPoints
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pytest
import requests
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag
from mlflow.entities.model_registry import ModelVersionTag, RegisteredModelTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from oneread import OnereadError, VerificationError
from oneread.registry import plugins
from oneread.registry.mlflow import artifacts, guards, stores, tables
from oneread.runtime import jobs
from tests.support.lab import everywhere

LOGS_A_MODEL = """
_train = train
def train(trial):
    import mlflow
    client, run = mlflow.MlflowClient(), mlflow.active_run().info
    model = client.create_logged_model(run.experiment_id, source_run_id=run.run_id)
    client.log_model_artifact(model.model_id, __file__)
    return _train(trial)
"""


def scene(lab, plain_uri=None):
    """A locked study, and a stock client with everything that an attempt needs."""
    with (lab.folder / "task.py").open("a") as file:
        file.write(LOGS_A_MODEL)
    uri = lab.study.run().tracking_uri
    state, guarded = lab.state, lab.mlflow()
    experiment, run = str(state.experiment), state.lock.version.run_id
    (forged := lab.folder / "forged/weights.txt").parent.mkdir()
    forged.write_text("forged")
    with lab.study.session() as session:
        root = session.registry.access.artifact_uri
    return SimpleNamespace(
        c=MlflowClient(plain_uri, plain_uri) if plain_uri else guarded,
        uri=plain_uri or uri,
        name=lab.name,
        experiment=experiment,
        run=run,
        parent=guarded.get_run(run).data.tags["mlflow.parentRunId"],
        model=next(
            m.model_id for m in guarded.search_logged_models([experiment]) if m.source_run_id == run
        ),
        other=guarded.create_run("0").info.run_id,
        version=state.lock.version.location,
        forged=str(forged),
        files=get_artifact_repository(root, uri),
    )


def gc(s):
    with contextlib.suppress(MlflowException):
        s.c.delete_run(s.run)
    if s.uri.startswith("http"):  # gc needs the database, which a client does not have
        return
    command = [sys.executable, "-m", "mlflow", "gc", "--backend-store-uri", s.uri]
    subprocess.run([*command, "--tracking-uri", s.uri, "--run-ids", s.run], capture_output=True)


def copy_with_stage(s):
    copy = s.c.copy_model_version(f"models:/{s.name}/1", f"{s.name}-copy")
    s.c.set_model_version_tag(copy.name, copy.version, "oneread.stage", "Locked")


def pose_as_a_result(s):
    s.c.create_run(s.experiment, tags={"oneread.kind": "cell", "sha256.checkpoint": "0" * 64})


def alias(name, version="2"):
    return lambda s: s.c.set_registered_model_alias(s.name, name, version)


METRIC = Metric("loss", 0.0, 0, 99)
DATABASE = {
    "lock with a wrong hash": lambda s: s.c.create_model_version(
        s.name, f"runs:/{s.other}/m", s.other, tags={"sha256.checkpoint": "0" * 64}
    ),
    "move the alias": alias("locked"),
    "move it in another case": alias("LOCKED"),
    "delete the alias": lambda s: s.c.delete_registered_model_alias(s.name, "locked"),
    "evaluated alias, never locked": alias("target-evaluated"),
    "evaluated alias on the locked one": alias("Target-Evaluated", "1"),
    "move selected": alias("selected"),
    "selected in another case": alias("Selected"),
    "delete selected": lambda s: s.c.delete_registered_model_alias(s.name, "selected"),
    "edit a hash tag": lambda s: s.c.set_model_version_tag(s.name, "1", "sha256.code", "0"),
    "delete a hash tag": lambda s: s.c.delete_model_version_tag(s.name, "1", "sha256.code"),
    "edit a stage tag": lambda s: s.c.set_model_version_tag(s.name, "2", "oneread.stage", "Locked"),
    "edit a run's hash tag": lambda s: s.c.set_tag(s.run, "sha256.config", "0"),
    "delete a run's hash tag": lambda s: s.c.delete_tag(s.run, "sha256.config"),
    "delete the version": lambda s: s.c.delete_model_version(s.name, "1"),
    "delete the model": lambda s: s.c.delete_registered_model(s.name),
    "hide the model": lambda s: s.c._get_registry_client().store.set_registered_model_tag(
        s.name, RegisteredModelTag("mlflow.prompt.is_prompt", "true")
    ),
    "hide the version": lambda s: s.c._get_registry_client().store.set_model_version_tag(
        s.name, "1", ModelVersionTag("mlflow.prompt.is_prompt", "true")
    ),
    "rename the model": lambda s: s.c.rename_registered_model(s.name, f"{s.name}-2"),
    "legacy stage": lambda s: s.c.transition_model_version_stage(s.name, "2", "Production", True),
    "delete the run, then gc": gc,
    "delete the experiment": lambda s: s.c.delete_experiment(s.experiment),
    "rename the experiment": lambda s: s.c.rename_experiment(s.experiment, f"{s.name}-2"),
    "delete the logged model": lambda s: s.c.delete_logged_model(s.model),
    "log a metric again": lambda s: s.c.log_metric(s.run, "loss", 0.0, step=99),
    "log it in a batch": lambda s: s.c.log_batch(s.run, [METRIC], [], [RunTag("x", "y")]),
    "log it asynchronously": lambda s: s.c.log_batch(s.run, [METRIC], synchronous=False).wait(),
    "log it on the model": lambda s: s.c.log_metric(s.other, "loss", 0.0, model_id=s.model),
    "log it on the parent": lambda s: s.c.log_metric(s.parent, "rank", 9),
    "copy with the stage tag": copy_with_stage,
    "change a param": lambda s: s.c.log_param(s.run, "loss", "9"),
    "add a param": lambda s: s.c.log_batch(s.run, params=[Param("new", "9")]),
    "add an input": lambda s: s.c.log_inputs(s.run, [DatasetInput(Dataset("d", "0", "t", "s"))]),
    "rename the run": lambda s: s.c.update_run(s.run, name="other"),
    "reopen the run": lambda s: s.c.update_run(s.run, status="RUNNING"),
    "move the run": lambda s: s.c.set_tag(s.run, "mlflow.parentRunId", s.other),
}
FILES = {
    "overwrite an artifact": lambda s: s.c.log_artifact(s.run, s.forged, "model"),
    "overwrite a folder": lambda s: s.c.log_artifacts(s.run, str(Path(s.forged).parent), "model"),
    "overwrite the version": lambda s: s.files.log_artifact(s.forged, f"{s.version}/model"),
    "overwrite the logged model": lambda s: s.c.log_model_artifact(s.model, s.forged),
    "climb out of another run": lambda s: s.c.log_artifact(
        s.other, s.forged, f"../../../{s.version}/model"
    ),
    "delete an artifact": lambda s: s.files.delete_artifacts(f"{s.version}/model/weights.txt"),
    "delete a run's folder": lambda s: s.files.delete_artifacts(f"{s.experiment}/{s.run}"),
    "delete a parent folder": lambda s: s.files.delete_artifacts(f"{s.experiment}/oneread"),
    "delete the logged models": lambda s: s.files.delete_artifacts(f"{s.experiment}/models"),
    "delete the experiment's folder": lambda s: s.files.delete_artifacts(f"./{s.experiment}/"),
    "delete it by an encoded name": lambda s: s.files.delete_artifacts(f"%3{s.experiment}"),
    "delete everything": lambda s: s.files.delete_artifacts(),
}
# Triggers know only the exact names, so a plain database URI gets these through to `verify`.
DISGUISES = {
    "a Cyrillic letter": alias("l\u043ecked"),
    "a full-width letter": alias("\uff4cocked"),
    "a digit for a letter": alias("l0cked"),
    "a digit in selected": alias("se1ected"),
    "an underscore": alias("target_evaluated"),
    "pose as a result": pose_as_a_result,
}


def assert_unharmed(lab, s, attempt):
    """No attempt undoes another, so one look after many finds the harm of each."""
    client = lab.mlflow()
    try:
        lab.study.verify()
    except VerificationError as error:
        pytest.fail(f"{attempt}: {error}")
    assert {k: int(v) for k, v in client.get_registered_model(s.name).aliases.items()} == {
        "locked": 1,
        "selected": 1,
    }, attempt
    assert client.get_logged_model(s.model).metrics in (None, []), attempt
    assert client.get_run(s.run).inputs.dataset_inputs == [], attempt
    for copy in client.search_model_versions(f"name = '{s.name}-copy'"):
        assert not any(key.startswith("oneread.") for key in copy.tags), attempt


@pytest.mark.filterwarnings("ignore::FutureWarning")
@everywhere
def test_no_attempt_gets_through_a_guarded_client(backend):
    lab = backend.lab()
    s = scene(lab)
    mlflow.set_tracking_uri(s.uri)
    for kind, attempts in {"database": DATABASE, "files": FILES, "disguises": DISGUISES}.items():
        for attempt in attempts.values():
            with contextlib.suppress(MlflowException, requests.HTTPError):
                attempt(s)
        assert_unharmed(lab, s, kind)
    assert len(s.c.search_model_versions(f"name = '{s.name}-copy'")) == 1
    assert lab.study.evaluate().target["error"] == 2


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("backend", ["embedded", "stack"], indirect=True)
def test_triggers_stop_a_plain_database_uri_and_verify_catches_the_rest(backend, monkeypatch):
    lab = backend.lab()
    s = scene(lab, backend.storage.url.render_as_string(hide_password=False))
    monkeypatch.chdir(backend.folder)
    monkeypatch.setattr("time.sleep", lambda _: None)  # MLflow retries some refusals, slowly
    for attempt in DATABASE.values():
        with contextlib.suppress(MlflowException):
            attempt(s)
    assert_unharmed(lab, s, "database")
    for number, attempt in enumerate(DISGUISES.values(), 1):
        attempt(s)
        with pytest.raises(VerificationError, match=f"^{number} problem"):
            lab.study.verify()


@pytest.mark.parametrize("backend", ["served", "stack"], indirect=True)
def test_no_attempt_gets_through_the_servers_other_routes(backend):
    lab = backend.lab()
    s = scene(lab)
    http = requests.Session()
    if backend.kind == "stack":
        http.auth = ("admin", os.environ["MLFLOW_TRACKING_PASSWORD"])
    weights = f"{s.version}/model/weights.txt"
    twice = "".join(f"%25{ord(c):x}" for c in s.experiment)
    for api in ("api", "ajax-api"):
        for method, path, options in [
            (
                "POST",
                "mlflow/registered-models/alias",
                {"json": {"name": s.name, "alias": "locked", "version": "2"}},
            ),
            ("POST", "mlflow/runs/delete", {"json": {"run_id": s.run}}),
            ("POST", "mlflow/experiments/delete", {"json": {"experiment_id": f"0{s.experiment}"}}),
            (
                "POST",
                f"mlflow/upload-artifact?run_uuid={s.run}&path=model/weights.txt",
                {"data": b"x"},
            ),
            ("PUT", f"mlflow-artifacts/artifacts/{weights}", {"data": b"x"}),
            ("PUT", f"mlflow-artifacts/artifacts/0/%2e%2e/{weights}", {"data": b"x"}),
            ("DELETE", f"mlflow-artifacts/artifacts/{s.experiment}", {}),
            ("DELETE", f"mlflow-artifacts/artifacts/{twice}", {}),
            (
                "POST",
                f"mlflow-artifacts/mpu/create/{s.version}/model",
                {"json": {"path": "weights.txt", "num_parts": 1}},
            ),
            (
                "POST",
                "mlflow/artifacts/presigned-upload-url",
                {"json": {"run_id": s.run, "path": "model/weights.txt"}},
            ),
        ]:
            response = http.request(method, f"{s.uri}/{api}/2.0/{path}", **options)
            assert not response.ok, (path, response.text)
        assert_unharmed(lab, s, api)


@pytest.mark.parametrize("backend", ["served", "stack"], indirect=True)
def test_no_artifact_route_reaches_the_vault(backend):
    lab = backend.lab()
    s, vault = scene(lab), backend.storage.folder / "vault"
    root = backend.storage.access.artifact_uri
    for location in (str(vault), vault.as_uri(), f"{root}/../vault", "s3://oneread"):
        with pytest.raises(MlflowException):
            s.c.create_experiment(f"{s.name}-x", location)
    s.c.create_registered_model(model := f"{s.name}-m")
    for source in (
        str(vault),
        f"{root}/../vault",
        f"{root}/%2e%2e/vault",
        root.replace("/artifacts", "/vault"),
    ):
        with contextlib.suppress(MlflowException):
            s.c.create_model_version(model, source)
    paths = [
        f"api/2.0/mlflow-artifacts/artifacts/{up}/vault/key.txt"
        for up in ("..", "%2e%2e", "%252e%252e")
    ] + [
        f"get-artifact?run_id={s.run}&path=../../../../vault/key.txt",
        f"get-artifact?run_id={s.run}&path={vault}/key.txt",
        *(
            f"model-versions/get-artifact?name={model}&version={n}&path=key.txt"
            for n in range(1, 5)
        ),
    ]
    login = ("admin", os.environ.get("MLFLOW_TRACKING_PASSWORD", ""))
    assert "AGE-SECRET-KEY" in (vault / "key.txt").read_text()
    for path in paths:
        assert "AGE-SECRET-KEY" not in requests.get(f"{s.uri}/{path}", auth=login).text, path


@everywhere
def test_the_alias_promotes_through_the_gates(backend):
    lab = backend.lab()
    lab.study.search()
    client = lab.mlflow()
    with pytest.raises(MlflowException, match="✗ leader: the ranking is led by A, not B"):
        client.set_registered_model_alias(lab.name, "locked", "2")
    client.set_registered_model_alias(lab.name, "Locked", "1")
    assert set(client.get_registered_model(lab.name).aliases) == {"locked", "selected"}
    assert lab.study.evaluate().stage == "TargetEvaluated"
    with pytest.raises(MlflowException, match="Refused by oneread"):
        client.set_registered_model_alias(lab.name, "locked", "1")
    assert set(client.get_registered_model(lab.name).aliases) == {"target-evaluated", "selected"}


def test_verify_finds_a_model_that_was_hidden_past_the_guards(lab):
    lab.edit(seeds=1).study.search()
    with lab.study.session() as session, session.registry.ledger.storage.ledger.writing() as tx:
        row = {"name": lab.name, "key": "mlflow.prompt.is_prompt", "value": "true"}
        tx.connection.execute(tables.model_tags.insert(), row)
    assert lab.mlflow().search_registered_models() == []
    with pytest.raises(VerificationError, match="is_prompt hides it"):
        lab.study.verify()
    lab.mlflow()._get_registry_client().store.delete_registered_model_tag(lab.name, row["key"])
    lab.study.verify()


def test_a_running_cell_keeps_its_name_and_its_place(backend, monkeypatch):
    lab, refused = backend.lab(seeds=1), []
    url = backend.storage.url.render_as_string(hide_password=False)
    monkeypatch.setattr("time.sleep", lambda _: None)  # MLflow retries some refusals, slowly
    train = jobs.Train.run

    def meddling(job, task):
        client, plain, run = lab.mlflow(), MlflowClient(url, url), job.slot.run_id
        for attempt in [
            lambda: client.update_run(run, name="other"),
            lambda: client.delete_run(run),
            lambda: client.delete_tag(run, "mlflow.runName"),
            lambda: client.delete_tag(run, "mlflow.parentRunId"),
            lambda: plain.update_run(run, name="other"),
            lambda: plain.delete_run(run),
        ]:
            with pytest.raises(MlflowException) as refusal:
                attempt()
            refused.append("oneread" in str(refusal.value))
        # As a script does that names its own run.
        client.log_batch(run, tags=[RunTag("mlflow.runName", "second")])
        client.set_tag(run, "mlflow.runName", "mine")
        return train(job, task)

    monkeypatch.setattr(jobs.Train, "run", meddling)
    lab.study.search(workers=1)
    assert refused == [True] * 12
    found = {run.info.run_name: run.data.tags["given_name"] for run in lab.mlflow_runs()}
    assert found == {"A seed 0": "mine", "B seed 0": "mine"}


def test_notes_and_the_users_own_tags_stay_editable(backend):
    lab = backend.lab()
    lab.study.run()
    client, run = lab.mlflow(), lab.state.lock.version.run_id
    client.set_tag(run, "mlflow.note.content", "looks good")
    client.log_batch(run, tags=[RunTag("mine", "1"), RunTag("gone", "1")])
    client.delete_tag(run, "gone")
    client.set_experiment_tag(str(lab.state.experiment), "team", "x")
    client.update_model_version(lab.name, "1", "the winner")
    client.update_registered_model(lab.name, "a study")
    client.set_model_version_tag(lab.name, "1", "mine", "1")
    client.set_registered_model_alias(lab.name, "champion", "2")
    lab.study.evaluate()
    assert {"mine": "1", "mlflow.note.content": "looks good"}.items() <= client.get_run(
        run
    ).data.tags.items()
    version = client.get_model_version(lab.name, "1")
    assert (version.description, version.tags["mine"]) == ("the winner", "1")
    assert "champion" in client.get_registered_model(lab.name).aliases
    lab.study.verify()


@everywhere
def test_other_experiments_behave_as_stock_mlflow(backend, tmp_path):
    lab = backend.lab()
    mlflow.set_tracking_uri(lab.study.run().tracking_uri)
    client, name = lab.mlflow(), f"{lab.name}-own"
    experiment = client.create_experiment(name)
    run = client.create_run(experiment).info
    client.set_terminated(run.run_id)
    client.log_metric(run.run_id, "late", 1.0)
    for text in ("first", "second"):
        client.log_text(run.run_id, text, "m/a b.txt")
    client.create_registered_model(name)
    client.create_model_version(name, f"{run.artifact_uri}/m", run.run_id)
    client.set_registered_model_alias(name, "locked", "1")
    uri = client.get_model_version_download_uri(name, "1")
    assert mlflow.artifacts.load_text(f"{uri}/a b.txt") == "second"
    get_artifact_repository(run.artifact_uri).delete_artifacts("m")
    assert client.list_artifacts(run.run_id, "m") == []
    client.delete_registered_model(name)
    client.delete_experiment(experiment)
    assert client.get_experiment(experiment).lifecycle_stage == "deleted"
    mlflow.set_tracking_uri(None)


def test_every_writing_store_method_is_classified():
    """If this fails after an upgrade, give the new method a rule, or list it as harmless."""
    harmless = set((Path(__file__).parent / "harmless_methods.txt").read_text().split())
    for store, guarded in [
        (stores.StockTrackingStore, set(guards.TRACKING)),
        (stores.StockModelStore, set(guards.MODELS)),
        (artifacts.ArtifactRepository, set(vars(artifacts.GuardedArtifacts))),
    ]:
        methods = dict(inspect.getmembers(store, inspect.isfunction))
        writing = {
            name
            for name, method in methods.items()
            if not name.startswith(("_", "get_", "search_", "list_"))
            or name.startswith("_hard")
            or (name[0] != "_" and "read_only=False" in inspect.getsource(method))
        }
        assert sorted(writing - guarded - harmless) == []
        assert store is artifacts.ArtifactRepository or guarded <= methods.keys()


def test_nothing_starts_without_the_guard(lab, monkeypatch):
    monkeypatch.setattr("importlib.metadata.entry_points", EntryPoints)
    plugins.require_installed.cache_clear()
    with pytest.raises(OnereadError, match="guard is not registered"):
        lab.study.search()


def test_a_stock_server_cannot_take_a_workspace(lab):
    uri = f"oneread+sqlite:///{lab.folder}/.oneread/oneread.db"
    with pytest.raises(MlflowException, match="oneread serve"):
        plugins.tracking_store(uri, "mlflow-artifacts:/")

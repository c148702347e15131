"""One search meets the loss of its database, bucket and server, on a stack of its own."""

import os
import re
import threading

import pytest
import requests

from tests.support.lab import Lab, until
from tests.support.services import Stack

pytestmark = pytest.mark.slow

# Two seeds meet each outage: the even one is about to log, and the odd one about to hand in.
TASK = """
import json, urllib.request

def mlflow(method, path, body):
    request = urllib.request.Request(os.environ["MLFLOW_TRACKING_URI"] + "/api/2.0/" + path,
        body, {"Content-Type": "application/json"}, method=method)
    return urllib.request.urlopen(request).read()

def train(trial):
    metrics = _train(trial)
    note(f"paused {trial.seed}")
    while not switch(f"outage-{trial.seed // 2}"):
        time.sleep(0.05)
    trial.log(3, curve=0.5)
    if trial.seed % 2:
        return metrics
    # A nested run and its file are the workspace's, so these two calls have to wait for it.
    experiment = os.environ["MLFLOW_EXPERIMENT_ID"]
    parent = {"key": "mlflow.parentRunId", "value": os.environ["MLFLOW_RUN_ID"]}
    run = {"experiment_id": experiment, "run_name": f"fold {trial.seed}", "tags": [parent]}
    created = json.loads(mlflow("POST", "mlflow/runs/create", json.dumps(run).encode()))
    location = f"{experiment}/{created['run']['info']['run_id']}/artifacts"
    mlflow("PUT", f"mlflow-artifacts/artifacts/{location}/fold.txt", b"kept")
    return metrics
"""
AWAY = {
    "db": "The workspace's database is not answering",
    "s3": "The bucket `oneread` cannot be used",
    "server": "The server at http://127.0.0.1",
}


class Progress:
    """What a command has said so far."""

    def __init__(self, process):
        self._lines = []
        self._reader = threading.Thread(target=lambda: [*map(self._lines.append, process.stderr)])
        self._reader.start()

    def until(self, condition):
        try:
            until(lambda: condition() or not self._reader.is_alive())
        finally:
            assert condition(), "".join(self._lines)

    def wait_for(self, *starts):
        self.until(lambda: all(any(line.startswith(s) for line in self._lines) for s in starts))

    def whole(self):
        self._reader.join(120)
        return "".join(self._lines)


def checkpoints(lab):
    return {result.cell.seed: result.digests["checkpoint"] for result in lab.state.accepted()}


def test_a_search_outlasts_each_service_during_logging_and_during_hand_in(lab, tmp_path):
    settings = {"candidates": {"A": {"loss": [3, 1, 2, 5, 4, 6]}}, "seeds": 6}
    lab.edit(**settings).study.search(workers=1)
    os.environ["AWS_MAX_ATTEMPTS"] = "1"  # boto3's own retries would only slow the test
    with Stack() as stack:
        password = stack.environment["ONEREAD_ADMIN_PASSWORD"]
        os.environ.update(MLFLOW_TRACKING_USERNAME="admin", MLFLOW_TRACKING_PASSWORD=password)
        served = Lab(tmp_path / "served", stack.url, **settings).redefine(TASK)
        search = served.start("search", "--workers", 2)
        progress = Progress(search)
        try:
            for number, (service, problem) in enumerate(AWAY.items()):
                progress.until(lambda n=number: len(served.calls("paused")) == 2 * n + 2)
                # The earlier results are recorded while these two cells train.
                progress.until(lambda n=number: served.study.status().runs == 2 * n)
                stack.stop(service)
                (served.folder / f"outage-{number}").touch()
                progress.wait_for(problem, f"A seed {2 * number + 1} is trained, and waits")
                if service != "server":
                    assert requests.get(f"{stack.url}/health").ok
                    ready = requests.get(f"{stack.url}/ready")
                    assert (ready.status_code, ready.text) == (503, problem)
                stack.start(service)
            said = progress.whole()
            assert search.wait() == 0, said
        finally:
            search.kill()
        assert said.count("The workspace is back.") >= 3
        assert not re.search(r"seed \d failed", said)
        assert sorted(served.calls("train")) == [f"train A {n}" for n in range(6)]
        assert served.study.ranking().equals(lab.study.ranking())
        assert checkpoints(served) == checkpoints(lab)
        curves = served.study.history().query("metric == 'curve'")
        assert list(curves["step"]) == [0, 1, 2, 3] * 6
        assert not any("oneread.failed_attempts" in run.data.tags for run in served.mlflow_runs())
        client = served.mlflow()
        folds = client.search_runs([str(served.state.experiment)], "run_name LIKE 'fold %'")
        assert [len(client.list_artifacts(run.info.run_id)) for run in folds] == [1, 1, 1]
        served.study.verify()

"""One search meets the loss of its database, bucket and server, on a stack of its own."""

import os
import queue
import threading

import pytest
import requests

from tests.support.lab import Lab, until
from tests.support.services import Stack

pytestmark = pytest.mark.slow

# Each seed stops twice until the test lets it go on: before it logs, and before it returns.
TASK = """
import json, urllib.request

def pause(name):
    note(f"at {name}")
    while not switch(name):
        time.sleep(0.05)

def mlflow(method, path, body):
    request = urllib.request.Request(os.environ["MLFLOW_TRACKING_URI"] + "/api/2.0/" + path,
        body, {"Content-Type": "application/json"}, method=method)
    return urllib.request.urlopen(request).read()

def train(trial):
    metrics = _train(trial)
    pause(f"log-{trial.seed}")
    trial.log(3, curve=0.5)
    # A nested run and its file are the workspace's, so these two calls have to wait for it.
    experiment = os.environ["MLFLOW_EXPERIMENT_ID"]
    parent = {"key": "mlflow.parentRunId", "value": os.environ["MLFLOW_RUN_ID"]}
    run = {"experiment_id": experiment, "run_name": f"fold {trial.seed}", "tags": [parent]}
    created = json.loads(mlflow("POST", "mlflow/runs/create", json.dumps(run).encode()))
    location = f"{experiment}/{created['run']['info']['run_id']}/artifacts"
    mlflow("PUT", f"mlflow-artifacts/artifacts/{location}/fold.txt", b"kept")
    pause(f"return-{trial.seed}")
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
        self.lines, self._new = [], queue.Queue()
        self._reader = threading.Thread(target=self._read, args=(process.stderr,))
        self._reader.start()

    def _read(self, stream):
        for line in stream:
            self.lines.append(line)
            self._new.put(line)
        self._new.put(None)

    def wait_for(self, start):
        while not (line := self._new.get(timeout=120) or "").startswith(start):
            assert line, "".join(self.lines)

    def whole(self):
        self._reader.join(120)
        return "".join(self.lines)


def test_a_search_outlasts_each_service_during_logging_and_during_hand_in(lab, tmp_path):
    settings = {"candidates": {"A": {"loss": [3, 1, 2]}}, "seeds": 3}
    lab.edit(**settings).study.search(workers=1)
    os.environ["AWS_MAX_ATTEMPTS"] = "1"  # boto3's own retries would only slow the test
    with Stack() as stack:
        password = stack.environment["ONEREAD_ADMIN_PASSWORD"]
        os.environ.update(MLFLOW_TRACKING_USERNAME="admin", MLFLOW_TRACKING_PASSWORD=password)
        served = Lab(tmp_path / "served", stack.url, **settings).redefine(TASK)
        search = served.start("search", "--workers", 1)
        progress = Progress(search)
        try:
            for seed, (service, said) in enumerate(AWAY.items()):
                for step in (f"log-{seed}", f"return-{seed}"):
                    until(lambda step=step: served.calls(f"at {step}") or search.poll() is not None)
                    stack.stop(service)
                    (served.folder / step).touch()
                    progress.wait_for(said)
                    if service != "server":
                        assert requests.get(f"{stack.url}/health").ok
                        ready = requests.get(f"{stack.url}/ready")
                        assert (ready.status_code, ready.text) == (503, said)
                    stack.start(service)
                    progress.wait_for("The workspace is back.")
            said = progress.whole()
            assert search.wait() == 0, said
        finally:
            search.kill()
        assert "failed" not in said.replace("connection failed", "")
        assert served.calls("train") == lab.calls("train") == [f"train A {n}" for n in range(3)]
        assert served.study.ranking().equals(lab.study.ranking())
        assert [r.digests["checkpoint"] for r in served.state.accepted()] == [
            r.digests["checkpoint"] for r in lab.state.accepted()
        ]
        curves = served.study.history().query("metric == 'curve'")
        assert list(curves["step"]) == [0, 1, 2, 3] * 3
        assert not any("oneread.failed_attempts" in run.data.tags for run in served.mlflow_runs())
        client = served.mlflow()
        folds = client.search_runs([str(served.state.experiment)], "run_name LIKE 'fold %'")
        assert [len(client.list_artifacts(run.info.run_id)) for run in folds] == [1, 1, 1]
        served.study.verify()

"""Writes the golden files that are missing: `python -m tests.compat.make_golden`.

Those in the repository were written by e36bd22. They are added to, and never written again.
"""

import contextlib
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
import requests
from typer.testing import CliRunner

from oneread import InputError, Refused, Study, TaskError
from oneread.cli import app
from tests.compat import json_outputs, studies
from tests.support.lab import until
from tests.support.services import Server

PREFIX = "/api/oneread/1/"
PASSWORD = "fixture-password"


@contextlib.contextmanager
def recording():
    """Gives a list that gains each exchange between this process and a oneread server."""
    exchanges, post = [], requests.Session.post

    def record(session, url, data, **options):
        body = data if isinstance(data, bytes) else b"".join(data)
        response = post(session, url, data=body, **options)
        line, _, upload = body.partition(b"\n")
        exchange = {"route": url.partition(PREFIX)[2], "request": json.loads(line)}
        if upload:
            exchange["upload"] = upload.decode()
        exchange["status"] = response.status_code
        if response.headers.get("content-type") == "application/json":
            exchange["reply"] = response.json()
        else:
            exchange["download"] = response.text
        exchanges.append(exchange)
        return response

    with mock.patch.object(requests.Session, "post", record):
        yield exchanges


def command(*words):
    assert CliRunner().invoke(app, [str(word) for word in words]).exit_code == 0


def run_first_study(root, url, exchanges):
    """With a pause, a failed cell, an amendment, a failed read and a look that is declared late."""
    candidates = {
        "A": {"loss": 1.0},
        "B": {"loss": 2.0, "pause_on": 1},
        "C": {"loss": 3.0, "fail_once_on": 0, "invalid_on": 1},
    }
    folder = studies.write_study(
        root / "first", target="sealed:held-out", candidates=candidates, retain="finalists"
    )
    study = Study.open(folder, url, quiet=True)
    with pytest.raises(InputError):
        study.search()
    command("seal", "held-out", folder / "target", "--allow", "reviewer", "--workspace", url)
    pause = root / "pause"
    with mock.patch.dict(os.environ, PAUSE_FILE=str(pause)), ThreadPoolExecutor() as threads:
        search = threads.submit(study.search, workers=1)
        until(lambda: pause.exists() or search.done())
        study.status()
        with pytest.raises(Refused):
            Study.open(folder, url, quiet=True).search()
        until(lambda: any(exchange["route"] == "leases/renew" for exchange in exchanges))
        pause.unlink()
        search.result()
    with pytest.raises(Refused):
        study.evaluate()
    studies.edit_study(folder, top=2)
    study.amend("zwei Finalisten, nicht fünf")
    study.compare(studies.write_comparison(folder / "early.yaml"), workers=1)
    study.run(workers=1)
    with mock.patch.dict(os.environ, FAIL_ON_TARGET="1"), pytest.raises(TaskError):
        study.evaluate()
    study.evaluate()
    studies.edit_study(folder, prior_reads=["plotted once"])
    study.evaluate()
    study.history(candidate="A")
    study.release(root / "release")
    study.verify()
    Study.list(url)


def run_second_study(root, url):
    """It is in git, its receipt names an opening elsewhere, and its lock has an override."""
    seeds = {"discovery": 1, "confirm": 2, "step": 1, "max": 2}
    folder = studies.write_study(root / "second", seeds=seeds, gate_seeds=0)
    git = ["git", "-c", "user.name=fixture", "-c", "user.email=fixture@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--message", "Add the study"]):
        subprocess.run([*git, *words], cwd=folder, check=True, capture_output=True)
    Study.open(folder, quiet=True).run(evaluate=True, workers=1)
    study = Study.open(folder, url, quiet=True)
    study.search(workers=1)
    study.lock(override="a fixture has an override")
    with pytest.raises(Refused):
        study.evaluate()
    study.evaluate(declare="the first workspace is gone")


def shape(value):
    """Equal for values that fill in the same fields. Files and metrics are not fields."""
    if isinstance(value, dict):
        kinds = {type(item) for item in value.values()}
        if len(kinds) == 1 and kinds <= {str, float}:
            return "mapping"
        return frozenset((key, shape(item)) for key, item in value.items())
    if isinstance(value, list):
        return frozenset(shape(item) for item in value)
    return type(value)


def record_server(root):
    """The ledger, and each route's shortest exchange of each shape."""
    os.environ.update(MLFLOW_TRACKING_USERNAME="admin", MLFLOW_TRACKING_PASSWORD=PASSWORD)
    server = Server(root / "workspace", "--auth", ONEREAD_ADMIN_PASSWORD=PASSWORD)
    with server, recording() as exchanges, requests.Session() as session:
        os.environ["ONEREAD_NEW_PASSWORD"] = PASSWORD
        command("user", "reviewer", "--role", "writer", "--workspace", server.url)
        run_first_study(root, server.url, exchanges)
        run_second_study(root, server.url)

        def post(route, **body):
            data, login = json.dumps(body).encode(), ("admin", PASSWORD)
            return session.post(server.url + PREFIX + route, data=data, auth=login).json()

        post("journal/text", digest="0" * 64)  # for a VerificationError
        ledger = post("journal/entries", study=None, after=0)["result"]
        post("journal/entries", study=None, after=len(ledger) - 1)  # a shorter one to keep
    del os.environ["MLFLOW_TRACKING_USERNAME"], os.environ["MLFLOW_TRACKING_PASSWORD"]
    shortest = {}
    for exchange in sorted(exchanges, key=lambda e: (e["route"], len(json.dumps(e)))):
        shortest.setdefault((exchange["route"], exchange["status"], shape(exchange)), exchange)
    return ledger, list(shortest.values())


def fixture_results(root):
    results = {}
    for name in ("stopped", "locked", "forecast"):
        study = studies.open_fixture(name, root)
        study.run(evaluate=True, workers=1, device="cpu")
        results[name] = studies.result_of(study)
    return results


def is_missing(name):
    return not (studies.GOLDEN / f"{name}.json").exists()


def write(name, value):
    if is_missing(name):
        (studies.GOLDEN / f"{name}.json").write_text(json.dumps(value, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, studies.fixture_identity():
        if is_missing("ledger") or is_missing("routes"):
            ledger, routes = record_server(Path(temporary))
            write("ledger", ledger)
            write("routes", routes)
        if is_missing("json_outputs"):
            write("json_outputs", json_outputs.collect(Path(temporary)))
        if is_missing("fixture_results"):
            write("fixture_results", fixture_results(Path(temporary)))

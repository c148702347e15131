"""A study on a Dask scheduler, through a server, with things dying on the way."""

import contextlib
import shutil
import subprocess
import sys

import optuna
import pytest
from distributed import Security

from oneread import OnereadError, Unreachable
from tests.support.lab import finish, until
from tests.support.services import Server, free_port
from tests.support.tuning import plain_optuna, recorded, tuned

CANDIDATES = {
    "A": {"loss": [3, 1, 2]},
    "B": {"loss": 2.2, "wait_from": 1},
    "C": {"loss": 1.9, "wait_from": 1},
}


@contextlib.contextmanager
def dask(*arguments):
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    process = subprocess.Popen([*command, "--dashboard-address", "127.0.0.1:0"])
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def test_the_ranking_is_the_local_one_despite_a_killed_worker_and_a_server_restart(
    lab, tmp_path, empty_workspace
):
    lab.edit(candidates=CANDIDATES).study.search(workers=1)
    local = lab.study.ranking()
    (lab.folder / "calls").unlink()
    (lab.folder / "wait").touch()
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    worker = ("worker", address, "--nthreads", "1", "--no-nanny", "--resources", "GPU=1")
    with (
        Server(shutil.copytree(empty_workspace, tmp_path / "served")) as server,
        dask("scheduler", "--port", str(port), "--protocol", "tcp"),
        dask(*worker) as victim,
        dask(*worker),
    ):
        lab.workspace = server.url
        search = lab.start("search", "--scheduler", address)
        until(lambda: lab.calls("train B 1") and lab.calls("train C 1"))
        victim.kill()
        server.stop()
        with pytest.raises(Unreachable, match="not answering"):
            lab.study.status()
        assert any("is not answering" in line for line in search.stderr)
        (lab.folder / "wait").unlink()
        until(lambda: list(lab.folder.glob(".oneread/local/cells/*/finished-*")))
        server.start()
        finish(search)
        assert lab.study.ranking().equals(local)
        assert len(lab.calls("train")) == 9 + 1  # only the killed worker's cell is trained again
        assert {result.device for result in lab.state.accepted()} == {"cuda:0"}
        lab.study.verify()

        tuning = tuned(tmp_path / "tuned", server.url, tune={"trials": 8, "prune": "error"})
        tuning.study.search(scheduler=address)
        sampler = optuna.samplers.TPESampler(seed=0)
        assert recorded(tuning) == plain_optuna(8, sampler, prune=True)


def test_a_finished_cell_outlives_a_server_that_stays_down(lab, tmp_path, empty_workspace):
    lab.edit(candidates={"A": {"loss": 1, "wait_from": 1}})
    (lab.folder / "wait").touch()
    with Server(shutil.copytree(empty_workspace, tmp_path / "served")) as server:
        lab.workspace = server.url
        search = lab.start("search", "--workers", 1, ONEREAD_WAIT_SECONDS="1")
        until(lambda: lab.calls("train A 1"))
        server.stop()
        (lab.folder / "wait").unlink()
        assert "No finished cell is lost" in finish(search, 1).stderr
        server.start()
        assert lab.json("search", "--workers", 1)["runs"] == 3
    assert lab.calls("train") == ["train A 0", "train A 1", "train A 2"]


def test_a_scheduler_that_is_not_there_is_reported(lab):
    with pytest.raises(OnereadError, match="Cannot reach a Dask scheduler"):
        lab.study.search(scheduler=f"tcp://127.0.0.1:{free_port()}")


def test_a_scheduler_with_tls_takes_only_a_client_with_a_certificate(lab, tmp_path):
    made, pem = Security.temporary(), tmp_path / "dask.pem"
    pem.write_text(made.tls_client_key + made.tls_client_cert)
    tls = ("--tls-ca-file", pem, "--tls-cert", pem, "--tls-key", pem)
    names = ("CA_FILE", "CLIENT__CERT", "CLIENT__KEY")
    settings = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(pem) for name in names}
    address = f"tls://127.0.0.1:{(port := free_port())}"
    search = ("search", "--scheduler", address)
    study = lab.study  # which also tells the worker where the task notes its calls
    with (
        dask("scheduler", "--port", str(port), *tls),
        dask("worker", address, "--nthreads", "1", "--no-nanny", *tls),
    ):
        stderr = finish(lab.start(*search), 1).stderr
        assert stderr.endswith("a certificate, as docs/clusters.md describes.\n")
        finish(lab.start(*search, **settings))
    assert study.status().runs == 6

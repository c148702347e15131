"""The server and its client at their edges: failures, large and odd input, names and logins."""

import http.client
import http.server
import json
import os
import ssl
import subprocess
import threading

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware

from oneread import InputError, OnereadError, Unreachable
from oneread.registry.api.entries import Entries
from oneread.registry.api.files import Files
from oneread.registry.mlflow import server as mlflow_server
from oneread.registry.mlflow.bucket import BucketFiles
from oneread.registry.storage import Storage
from oneread.tracking_server import client, routes
from oneread.tracking_server.request_guard import RequestGuard
from tests.support.lab import until
from tests.support.services import compose_config, free_port

on_the_stack = pytest.mark.parametrize("backend", ["stack"], indirect=True)


@pytest.fixture
def in_process(lab):
    """oneread's routes behind a middleware like MLflow's, where a test can break their storage."""
    storage, port = Storage(lab.folder / ".oneread"), free_port()
    endpoints = routes.table([Entries(storage), Files(storage)])
    passing = Middleware(BaseHTTPMiddleware, dispatch=lambda request, on: on(request))
    app = RequestGuard(
        Starlette(routes=routes.as_routes(endpoints), middleware=[passing]), {}, False
    )
    running = uvicorn.Server(uvicorn.Config(app, port=port, lifespan="off", log_config=None))
    (thread := threading.Thread(target=running.run)).start()
    until(lambda: running.started)
    registry = client.connect(f"http://127.0.0.1:{port}", print)
    yield storage, registry
    registry.close()
    running.should_exit = True
    thread.join()
    storage.close()


def test_a_fault_in_the_server_reaches_the_client_with_its_cause(in_process):
    storage, registry = in_process
    storage.require_ready = lambda: {}["colour"]
    with pytest.raises(OnereadError, match="failed at journal/ready with KeyError: 'colour'"):
        registry.ledger.ready()


def test_a_download_that_loses_its_bucket_does_not_pass_for_whole(in_process):
    storage, registry = in_process
    with storage.ledger.writing() as tx:
        tx.freeze("experiment", 1)

    def chunks(*_):
        yield b"half"
        raise Unreachable("gone")

    storage.files.chunks = chunks
    with pytest.raises(Unreachable):
        registry.files.fetch("1/run", "weights", len)


def test_an_upload_through_mlflow_is_stored_as_it_arrives(server):
    artifacts, half = server.folder / "artifacts", bytes(3 << 20)
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.putrequest("PUT", "/api/2.0/mlflow-artifacts/artifacts/0/streamed/big.bin")
    connection.putheader("Content-Length", str(2 * len(half)))
    connection.endheaders(half)
    until(lambda: any(draft.stat().st_size > 1 << 20 for draft in artifacts.glob(".*.part")), 30)
    assert not (artifacts / "0/streamed/big.bin").exists()
    connection.send(half)
    assert connection.getresponse().status == 200
    assert (artifacts / "0/streamed/big.bin").read_bytes() == half * 2


@on_the_stack
def test_a_nul_in_any_text_is_stored_on_postgresql(backend):
    config = {"loss": 1, "sep": "a\0b", "k\0ey": ["\0"]}
    lab = backend.lab(base={"note": "\0"}, candidates={"A": config, "B": {"loss": 2}}, seeds=1)
    lab.redefine(
        """
def train(trial):
    import json, urllib.request
    odd = [{"key": "lo\\0gged", "value": "\\0"}]
    batch = {"run_id": os.environ["MLFLOW_RUN_ID"], "params": odd, "tags": odd}
    address = os.environ["MLFLOW_TRACKING_URI"] + "/api/2.0/mlflow/runs/log-batch"
    urllib.request.urlopen(address, json.dumps(batch).encode())
    trial.log(0, **{"cur\\0ve": 1})
    if not (trial.scratch / "failed").exists():
        (trial.scratch / "failed").touch()
        raise ValueError("\\0")
    return _train(trial) | {"me\\0tric": 1}
"""
    )
    lab.study.search(workers=1)
    lab.edit(top=1).study.amend("for a \0 reason")
    lab.study.run(evaluate=True)
    lab.study.report()
    assert lab.state.declaration.by_name["A"].config == {"note": "\0"} | config
    lab.study.verify()


@on_the_stack
def test_a_bucket_is_made_in_its_region_and_every_write_has_the_extra_arguments(backend):
    os.environ["AWS_DEFAULT_REGION"] = "eu-central-1"
    os.environ["MLFLOW_S3_UPLOAD_EXTRA_ARGS"] = json.dumps({"Metadata": {"lab": "b"}})
    from mlflow.store.artifact.s3_artifact_repo import _cached_get_s3_client, _get_s3_client

    _cached_get_s3_client.cache_clear()
    s3, sent = _get_s3_client(), []
    s3.meta.events.register(
        "provide-client-params.s3", lambda params, **_: sent.append(dict(params))
    )
    try:
        files = BucketFiles("s3://elsewhere/team")
        files.put("a", "put.json", [b"1"])
        files.write("a", {"written.json": b"2"})
        files.copy("a", "b")
    finally:
        _cached_get_s3_client.cache_clear()
    assert sent[1]["CreateBucketConfiguration"] == {"LocationConstraint": "eu-central-1"}
    # A copy keeps its source's metadata, but not its encryption, so the requests are what counts.
    writes = [params for params in sent if "Body" in params or "CopySource" in params]
    assert [(p["Metadata"], p["ContentType"]) for p in writes] == [
        ({"lab": "b"}, "application/json")
    ] * 4
    assert files.read("b", "written.json") == b"2"


@pytest.mark.parametrize("given", [["a,b"], ["a", "b"], ["a,", "b"], [" a , b,"]])
def test_commas_and_spaces_both_separate_hostnames(lab, given):
    storage = Storage(lab.folder / ".oneread")
    mlflow_server._configure(storage, given)
    storage.close()
    assert os.environ["MLFLOW_SERVER_ALLOWED_HOSTS"].startswith("a,a:*,b,b:*,localhost,")
    assert "https://b:*" in os.environ["MLFLOW_SERVER_CORS_ALLOWED_ORIGINS"].split(",")


@pytest.mark.slow
def test_the_stores_of_the_stack_get_time_to_stop(tmp_path):
    services = compose_config(tmp_path)["services"]
    assert [services[name]["stop_grace_period"] for name in ("db", "s3")] == ["1m0s"] * 2


def test_the_login_is_the_one_that_mlflows_client_would_use(tmp_path):
    from mlflow.utils.credentials import read_mlflow_creds

    def logins():
        return tuple(part.decode() for part in client.http_session().auth), read_mlflow_creds()

    os.environ["HOME"] = str(tmp_path)
    (file := tmp_path / ".mlflow/credentials").parent.mkdir()
    os.environ["MLFLOW_TRACKING_TOKEN"] = "t"
    assert client.http_session().headers["Authorization"] == "Bearer t"
    file.write_text("[mlflow]\nmlflow_tracking_username = ada\nmlflow_tracking_password = 5%%\n")
    assert logins() == (("ada", "5%"),) * 2
    os.environ["MLFLOW_TRACKING_USERNAME"] = "lin"
    assert logins() == (("lin", "5%"),) * 2
    file.write_text("mlflow_tracking_password = hidden\n")
    with pytest.raises(InputError, match=r"takes a line `\[mlflow\]`") as refused:
        client.http_session()
    assert "hidden" not in str(refused.value)


@pytest.mark.slow
def test_a_proxy_that_asks_for_a_certificate_gets_mlflows(tmp_path):
    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Length", str(len(body := b'{"result": ["seen"]}')))
            self.end_headers()
            self.wfile.write(body)

    pem = str(tmp_path / "both.pem")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=proxy"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    context.load_cert_chain(pem)
    context.verify_mode = ssl.CERT_REQUIRED
    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True)
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        url = f"https://127.0.0.1:{proxy.server_port}"
        os.environ["MLFLOW_TRACKING_SERVER_CERT_PATH"] = pem
        with pytest.raises(OnereadError):
            client.connect(url, print).ledger.studies()
        os.environ["MLFLOW_TRACKING_CLIENT_CERT_PATH"] = pem
        assert client.connect(url, print).ledger.studies() == ["seen"]
        proxy.shutdown()

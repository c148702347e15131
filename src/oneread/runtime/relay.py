"""The tracking server that a task's own MLflow talks to, on loopback and behind a secret path.

MLflow's REST interface is the one thing that all its versions and languages share. Whatever run a
script starts, it is given its cell's. That run's metrics, params, tags and files are collected
here, so they need no server to be up. Every other request goes on to the workspace, and
waits for it.
"""

import contextlib
import json
import math
import secrets
import socket
import socketserver
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import IO, Any
from urllib.parse import parse_qsl, urlsplit

from oneread.errors import OnereadError, Unreachable
from oneread.protocol.outcome import Point
from oneread.runtime import curves
from oneread.runtime.curves import Curves
from oneread.runtime.guest.numbers import as_metrics

_API = "/api/2.0/mlflow/"
_PARENT = "mlflow.parentRunId"
_OUTSIDE_TRAIN = (
    "MLflow was called outside `train`, where no run is open. Return the metrics instead, and save "
    "files in the `out` folder."
)
_REGISTRY = ("registered-models/", "model-versions/")
_REGISTERING = ("registered-models/create", "model-versions/create")
_PASSED_HEADERS = ("Content-Type", "Content-Length", "Content-Disposition")

Reply = tuple[int, Mapping[str, str], Iterator[bytes]]
Forward = Callable[[str, str, Mapping[str, str], IO[bytes]], Reply]
"""Takes the method, the path with its query, the headers and the body."""


@dataclass
class RelayedRun:
    experiment: int
    run_id: str
    name: str
    artifacts: Path
    points: Curves
    forward: Forward | None = None
    """None off the record, where nested runs and logged models are taken and dropped."""
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    fault: Exception | None = None
    """A bug that a request met. The script may swallow the error, and lose a metric unnoticed."""
    _latest: dict[str, Point] = field(default_factory=dict)
    _read_back: set[tuple[str, int, int]] = field(default_factory=set)
    """The name, time and step of the points that the script has fetched."""
    _unregistered: set[str] = field(default_factory=set)

    @property
    def metrics(self) -> dict[str, float]:
        """The latest value of each, by MLflow's rule: the greatest step, then time, then value."""
        return {name: point[1] for name, point in self._latest.items()}

    def require_no_fault(self) -> None:
        if self.fault:
            raise self.fault

    def answer(self, endpoint: str, request: dict[str, Any]) -> dict[str, Any] | None:
        """None for a request that is not about this run."""
        experiment = str(self.experiment)
        if endpoint in ("experiments/get", "experiments/get-by-name", "experiments/create"):
            name = request.get("experiment_name", "oneread")
            found = {"experiment_id": experiment, "name": name, "lifecycle_stage": "active"}
            return {"experiment_id": experiment, "experiment": found}
        if endpoint == "experiments/set-experiment-tag":
            return {}
        if endpoint.startswith(_REGISTRY) and request.get("name") in self._unregistered:
            return self.drop(endpoint, request)
        if endpoint == "runs/create":
            if _PARENT not in _pairs(request.get("tags", [])):
                self.tags |= _pairs(request.get("tags", []))
                return {"run": self._described(self.run_id)}
        elif (request.get("run_id") or request.get("run_uuid")) == self.run_id:
            return self._about_this_run(endpoint, request)
        return None

    def _about_this_run(self, endpoint: str, request: dict[str, Any]) -> dict[str, Any] | None:
        if endpoint == "runs/get":
            return {"run": self._described(self.run_id)}
        if endpoint == "runs/update":  # the registry ends the run when it accepts the result
            return {"run_info": self._described(self.run_id)["info"]}
        if endpoint == "metrics/get-history":
            history = [p for p in curves.read(self.points.path) if p[0] == request["metric_key"]]
            self._read_back.update((name, at, step) for name, _, at, step in history)
            return {"metrics": list(map(_as_json, history))}
        if endpoint == "runs/delete-tag":
            self.tags.pop(request["key"], None)
            return {}
        batch = {
            "runs/log-batch": request,
            "runs/log-metric": {"metrics": [request]},
            "runs/log-parameter": {"params": [request]},
            "runs/set-tag": {"tags": [request]},
        }.get(endpoint)
        if batch is None:
            return None
        self.params |= _pairs(batch.get("params", []))
        self.tags |= _pairs(batch.get("tags", []))
        points: list[Point] = []
        for metric in batch.get("metrics", []):
            at, step = int(metric.get("timestamp", time.time() * 1000)), int(metric.get("step", 0))
            values, _ = as_metrics({metric["key"]: metric.get("value", 0.0)})
            # `log_model` fetches a step's points, and logs them again under the model's id.
            if not (metric.get("model_id") and (metric["key"], at, step) in self._read_back):
                points += [(name, value, at, step) for name, value in values.items()]
        for point in points:
            self._latest[point[0]] = max(point, self._latest.get(point[0], point), key=_lateness)
        self.points.add(points)
        return {}

    def not_registered(self, endpoint: str, request: dict[str, Any]) -> dict[str, Any]:
        """For a registration that the workspace refused. That must not cost a trained cell."""
        if endpoint == "model-versions/create":
            self._unregistered.add(name := request["name"])
            self.warnings.append(
                f"The task's own MLflow model was not registered as `{name:.60}`. Its files are "
                "logged with the run, and oneread registers the finalists itself."
            )
        return self.drop(endpoint, request)

    def drop(self, endpoint: str, request: dict[str, Any]) -> dict[str, Any]:
        """Enough of an answer for the script to go on."""
        run = self._described(request.get("run_id") or secrets.token_hex(16))
        model_id = endpoint.split("/")[1] if endpoint.startswith("logged-models/") else "m-dropped"
        model = {
            "model_id": model_id,
            "experiment_id": str(self.experiment),
            "name": request.get("name", "model"),
            "artifact_uri": (self.artifacts / model_id).as_uri(),
            "status": "LOGGED_MODEL_READY",
        }
        registered = {"name": request.get("name", "model"), "version": "1", "status": "READY"}
        return {
            "run": run,
            "run_info": run["info"],
            "model": {"info": model},
            "registered_model": {"name": registered["name"]},
            "model_version": registered,
        }

    def _described(self, run_id: str) -> dict[str, Any]:
        info = {
            "run_id": run_id,
            "run_uuid": run_id,
            "run_name": self.name,
            "experiment_id": str(self.experiment),
            "user_id": "oneread",
            "status": "RUNNING",
            "lifecycle_stage": "active",
            "artifact_uri": self.artifacts.as_uri(),
        }
        data = {
            "params": [{"key": key, "value": value} for key, value in list(self.params.items())],
            "tags": [{"key": key, "value": value} for key, value in list(self.tags.items())],
            "metrics": list(map(_as_json, list(self._latest.values()))),
        }
        return {"info": info, "data": data}


def _lateness(point: Point) -> tuple[int, int, float]:
    _, value, at, step = point
    return step, at, 0.0 if math.isnan(value) else value


def _as_json(point: Point) -> dict[str, Any]:
    """Protobuf's JSON wants `NaN` and `Infinity` in quotes."""
    name, value, at, step = point
    written = value if math.isfinite(value) else json.dumps(value)
    return {"key": name, "value": written, "timestamp": at, "step": step}


def _pairs(items: list[dict[str, str]]) -> dict[str, str]:
    return {str(item["key"]): str(item.get("value", "")) for item in items}


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.secret = f"/{secrets.token_hex(16)}"
        self.uri = f"http://127.0.0.1:{self.server_address[1]}{self.secret}"
        self.run: RelayedRun | None = None
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):  # closed
            while True:
                self.process_request(*self.get_request())

    def handle_error(self, *_: object) -> None:
        """A task that is killed drops its connection. Any other error is the run's `fault`."""

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def _handle(self) -> None:
        path, run = self.path.removeprefix(self.server.secret), self.server.run
        if path == self.path:
            return self._refuse(404, "There is nothing here.")
        with tempfile.SpooledTemporaryFile(1 << 22) as body:
            left = int(self.headers.get("Content-Length", 0))
            while left and (chunk := self.rfile.read(min(left, 1 << 20))):
                left -= body.write(chunk)
            body.seek(0)
            if path.endswith("/server-info"):  # as from a server that predates the question
                return self._refuse(404, "There is nothing here.")
            if run is None:
                return self._refuse(400, _OUTSIDE_TRAIN)
            try:
                return self._route(run, path, body)
            except (OnereadError, KeyError, TypeError, ValueError) as error:
                return self._refuse(400, f"oneread could not take this request: {error}")
            except ConnectionError:
                raise
            except Exception as error:
                run.fault = error
                return self._refuse(400, f"oneread failed on this request: {error!r}")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _handle

    def _route(self, run: RelayedRun, path: str, body: IO[bytes]) -> None:
        address = urlsplit(path)
        endpoint, request = address.path.removeprefix(_API), dict(parse_qsl(address.query))
        if address.path.startswith(_API):
            request |= json.loads(body.read() or b"{}")
            body.seek(0)
        if (answer := run.answer(endpoint, request)) is not None:
            return self._send_json(200, answer)
        if run.forward is None:
            return self._send_json(200, run.drop(endpoint, request))
        if "/oneread/" in address.path.partition("/artifacts/")[0] or ".." in address.path.split(
            "/"
        ):
            return self._refuse(404, "A task reaches only MLflow's own routes.")
        headers = {name: self.headers[name] for name in _PASSED_HEADERS if name in self.headers}
        while True:  # an error would end the task, so it is held at this call instead
            try:
                reply = run.forward(self.command, path, headers, body)
            except Unreachable:
                if self.server.run is not run:  # the attempt has ended
                    raise
                time.sleep(1)
            else:
                if reply[0] >= 400 and endpoint in _REGISTERING:
                    return self._send_json(200, run.not_registered(endpoint, request))
                return self._send(*reply)

    def _refuse(self, status: int, message: str) -> None:
        code = "ENDPOINT_NOT_FOUND" if status == 404 else "INVALID_PARAMETER_VALUE"
        self._send_json(status, {"error_code": code, "message": message})

    def _send_json(self, status: int, answer: dict[str, Any]) -> None:
        content = json.dumps(answer).encode()
        headers = {"Content-Type": "application/json", "Content-Length": str(len(content))}
        self._send(status, headers, iter([content]))

    def _send(self, status: int, headers: Mapping[str, str], chunks: Iterator[bytes]) -> None:
        self.send_response(status)
        for name in _PASSED_HEADERS:
            if name in headers:
                self.send_header(name, headers[name])
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(chunk)

    def log_message(self, *_: object) -> None:
        pass

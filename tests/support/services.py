"""Real servers on loopback: `oneread serve`, and the compose stack's services as processes."""

import contextlib
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import requests

from tests.support.lab import ROOT, program, until

# No port comes twice, since one that was handed out may not be bound yet.
_PORTS = iter(random.SystemRandom().sample(range(11000, 21000), 10000))


def free_port():
    """Below the ephemeral range, and free 10,000 higher too, where SeaweedFS puts gRPC."""
    while True:
        port = next(_PORTS)
        with socket.socket() as low, socket.socket() as high, contextlib.suppress(OSError):
            low.bind(("127.0.0.1", port))
            high.bind(("127.0.0.1", port + 10000))
            return port


class Server:
    def __init__(self, folder, *options, command="serve", **environment):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._environment = environment
        self._command = [sys.executable, "-m", "oneread", command, *map(str, options)]
        self._command += ["--port", str(self.port), "--workspace", str(folder)]
        self.start()

    def start(self):
        environment = {k: v for k, v in (os.environ | self._environment).items() if v is not None}
        self.process = subprocess.Popen(self._command, env=environment, stdout=subprocess.PIPE)
        self.link = self.process.stdout.readline().decode().strip()
        assert requests.get(f"{self.url}/health", timeout=60).ok

    def stop(self):
        self.process.kill()
        self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


def compose_config(folder):
    """What `docker-compose config` makes of the file, with secrets as `make up` generates them."""
    compose = program("docker-compose", "config", "--format", "json", "--help")
    subprocess.run([program("make"), "-s", "-f", ROOT / "Makefile", ".env"], cwd=folder, check=True)
    command = [compose, "-f", ROOT / "docker-compose.yml", "--env-file", folder / ".env", "config"]
    return json.loads(subprocess.check_output([*command, "--format", "json"]))


class Stack:
    """Each service's own command, environment and health check, with only hosts, ports and
    volumes mapped onto this machine."""

    def __init__(self):
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb = program("initdb", also=tuple(installed), what="PostgreSQL")
        weed = program("weed", "version", what="SeaweedFS")
        program("wget")  # for a health check
        self._programs = [str(Path(initdb).resolve().parent), str(Path(weed).parent)]
        self._root = Path(tempfile.mkdtemp(prefix="oneread-stack-"))
        self._root.chmod(0o755)
        self._processes = {}
        self.python = sys.executable
        self.services = compose_config(self._root)["services"]
        ports = ("5432", "9333", "9334", "8080", "8888", "8333", "5000")
        self._ports = {port: str(free_port()) for port in ports}
        self.url = f"http://127.0.0.1:{self._ports['5000']}"
        self.folder = self._root / "server"
        self.environment = self._environment("server")

    def _local(self, name, text):
        for volume in self.services[name]["volumes"]:
            text = re.sub(f"(^|=){volume['target']}$", rf"\g<1>{self._root / name}", text)
        text = re.sub(r"0\.0\.0\.0|(?<=[@/])(db|s3)(?=:\d)", "127.0.0.1", text)
        return re.sub(r"\b\d{4}\b", lambda port: self._ports.get(port[0], port[0]), text)

    def _environment(self, name):
        return {k: self._local(name, v) for k, v in self.services[name]["environment"].items()}

    def _run(self, name, command, runner=subprocess.run, **options):
        path = os.pathsep.join([str(Path(self.python).parent), *self._programs, os.environ["PATH"]])
        environment = os.environ | self._environment(name) | {"PATH": path}
        # PostgreSQL will not run as root.
        user = "nobody" if name == "db" and os.geteuid() == 0 else None
        with (self._root / f"{name}.log").open("a") as log:
            command = [self._local(name, str(word)) for word in command]
            return runner(
                command,
                env=environment,
                user=user,
                cwd=self._root,
                stdout=log,
                stderr=log,
                **options,
            )

    def log(self, name):
        return (self._root / f"{name}.log").read_text()

    def start(self, name):
        service = self.services[name]
        extra = ["-c", "unix_socket_directories="] if name == "db" else []
        command = [*(service.get("entrypoint") or []), *service["command"], *extra]
        process = self._processes[name] = self._run(name, command, subprocess.Popen)

        def healthy():
            assert process.poll() is None, self.log(name)
            return self._run(name, service["healthcheck"]["test"][1:]).returncode == 0

        until(healthy)

    def stop(self, name):
        """As a crash would. Only for a stack of the test's own."""
        process = self._processes.pop(name)
        # SIGQUIT makes PostgreSQL take its children along.
        process.send_signal(signal.SIGQUIT if name == "db" else signal.SIGKILL)
        process.wait()

    def __enter__(self):
        try:
            for name in ("db", "s3"):
                (self._root / name).mkdir()
            # What the image's entry point does on first start.
            db = self._environment("db")
            if os.geteuid() == 0:
                shutil.chown(self._root / "db", "nobody")
            (self._root / "password").write_text(db["POSTGRES_PASSWORD"])
            login = ["-U", db["POSTGRES_USER"], "--pwfile", "password", "-A", "scram-sha-256"]
            self._run(
                "db", ["initdb", *login, "-E", "UTF8", "--no-locale", "--no-sync"], check=True
            )
            create = f"CREATE DATABASE {db['POSTGRES_DB']}".encode()
            self._run("db", ["postgres", "--single", "postgres"], input=create, check=True)
            for name in ("db", "s3", "server"):
                self.start(name)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in reversed(list(self._processes)):
            self.stop(name)
        shutil.rmtree(self._root, ignore_errors=True)

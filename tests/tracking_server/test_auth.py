import json
import os
import re
import subprocess
import sys

import pytest
import requests
import sqlalchemy
from werkzeug.security import generate_password_hash

from oneread import InputError, Refused, TaskError
from oneread.registry.api.registry import PARTS
from oneread.registry.ledger import engines
from oneread.tracking_server import wire
from tests.support.lab import Lab, cli

PASSWORD = "only-for-this-test"
LIST_ROUTES = """
import json, sys
from pathlib import Path
from oneread.registry.storage import Storage
from oneread.tracking_server.app import create_app
app = create_app(Storage(Path(sys.argv[1])), True)._app
import fastapi.routing
flatten = getattr(fastapi.routing, 'iter_route_contexts', list)  # an older FastAPI's are flat
from mlflow.server import app as flask
routes = [(r.rule, sorted(r.methods)) for r in flask.url_map.iter_rules()]
routes += [(r.path, sorted(getattr(r, 'methods', None) or [])) for r in flatten(app.routes)]
print(json.dumps([(p, m) for p, methods in routes for m in set(methods) - {"HEAD", "OPTIONS"}]))
"""
OPEN = r"/health|/ready|/favicon.ico|/static-files/.*|.*/server-info"
READING = r".*/(search|search-datasets|get-latest-versions|graphql|update-password)"


@pytest.fixture(scope="module")
def team(stack):
    login = {
        "MLFLOW_TRACKING_USERNAME": "admin",
        "MLFLOW_TRACKING_PASSWORD": stack.environment["ONEREAD_ADMIN_PASSWORD"],
    }
    for name, role in [("ada", "writer"), ("bo", "writer"), ("cy", "reader")]:
        cli(
            stack.folder,
            "user",
            name,
            "--role",
            role,
            "--workspace",
            stack.url,
            ONEREAD_NEW_PASSWORD=PASSWORD,
            **login,
        )
    # Hashed in one round: a wrong password is tried on every route, and each try hashes it anew.
    cheap = {"hash": generate_password_hash(PASSWORD, "pbkdf2:sha256:1")}
    url = sqlalchemy.make_url(stack.environment["ONEREAD_DATABASE"])
    engine = sqlalchemy.create_engine(engines.postgresql_url(url), poolclass=sqlalchemy.NullPool)
    with engine.begin() as database:
        update = sqlalchemy.text("UPDATE users SET password_hash = :hash WHERE username = 'cy'")
        assert database.execute(update, cheap).rowcount == 1
    return stack


def log_in(name):
    os.environ.update(MLFLOW_TRACKING_USERNAME=name, MLFLOW_TRACKING_PASSWORD=PASSWORD)


def test_every_route_refuses_a_missing_or_wrong_login_and_a_readers_writes(team, lab):
    environment = os.environ | {"ONEREAD_ADMIN_PASSWORD": PASSWORD}
    listed = subprocess.check_output(
        [sys.executable, "-c", LIST_ROUTES, lab.folder / ".oneread"], env=environment
    )
    routes = json.loads(listed)
    reads = {
        f"{wire.PREFIX}/{m.path}"
        for part in PARTS.values()
        for m in part.routes().values()
        if m.right == "read"
    }
    assert {"/v1/traces", f"{wire.PREFIX}/openings/stream", "/api/2.0/mlflow/runs/delete"} <= {
        path for path, _ in routes
    }
    http = requests.Session()
    for template, method in routes:
        path = re.sub(r"<[^>]+>|\{[^}]+\}", "1", template)
        if re.fullmatch(OPEN, path):
            continue
        logins = {None: 401, ("nobody", PASSWORD): 401, ("cy", "a-wrong-password"): 401}
        if method != "GET" and path not in reads and not re.fullmatch(READING, path):
            logins["cy", PASSWORD] = 403
        for login, status in logins.items():
            assert http.request(method, team.url + path, auth=login).status_code == status, (
                method,
                path,
                login,
            )
    assert (
        http.post(f"{team.url}{wire.PREFIX}/users/put", auth=("ada", PASSWORD)).status_code == 403
    )


def test_the_ledger_names_the_login_and_only_allowed_users_open_the_target(team, tmp_path):
    lab = Lab(tmp_path / "a", team.url)
    with pytest.raises(InputError, match="MLFLOW_TRACKING_USERNAME"):
        lab.study.status()
    log_in("ada")
    lab.study.search()
    log_in("cy")
    assert len(lab.study.runs()) == len(lab.mlflow_runs()) == 6
    with pytest.raises(Refused, match="cy lacks the right to write"):
        lab.study.lock()
    log_in("bo")
    lab.mlflow().set_registered_model_alias(lab.name, "locked", "1")
    with pytest.raises(Refused, match="bo may not open this target"):
        lab.study.evaluate()
    log_in("ada")
    lab.study.evaluate()
    users = lab.study.ledger().set_index("kind")["user"]
    assert list(users[["sealed", "locked", "refused", "opened"]]) == ["ada", "bo", "bo", "ada"]
    page = requests.get(f"{team.url}/studies/{lab.name}", auth=("cy", PASSWORD)).text
    assert "The target has been opened once." in page
    assert sqlalchemy.make_url(team.environment["ONEREAD_DATABASE"]).password not in page


def test_an_allowed_user_opens_and_then_only_they_resume(team, tmp_path):
    lab = Lab(tmp_path / "a", team.url, openers=["bo"])
    log_in("ada")
    lab.study.run()
    (lab.folder / "break_target").touch()
    log_in("bo")
    with pytest.raises(TaskError):
        lab.study.evaluate()
    log_in("ada")
    with pytest.raises(Refused, match="Only they can resume"):
        lab.study.evaluate()


def test_sealing_a_name_again_changes_who_may_open_it(team, tmp_path):
    lab = Lab(tmp_path / "a", team.url)
    log_in("ada")
    lab.study.seal(lab.name, lab.folder / "target", openers="boo")
    log_in("bo")
    status = lab.edit(target=f"sealed:{lab.name}", openers="bo").study.run()
    assert "`openers` has no effect, as ada sealed" in status.caveats[-1]
    with pytest.raises(Refused, match=f"or ada to seal `{lab.name}` again with `--allow`"):
        lab.study.evaluate()
    log_in("ada")
    assert lab.study.seal(lab.name, lab.folder / "target", openers="bo").openers == ["bo"]
    with pytest.raises(Refused, match=r"bo declared it\. If yours is another study"):
        lab.edit(top=1).study.search()
    log_in("bo")
    assert lab.study.evaluate().openings == 1
    os.environ["MLFLOW_TRACKING_PASSWORD"] = "a-wrong-password"
    with pytest.raises(InputError, match="user or password is wrong"):
        lab.study.status()


def test_the_compose_file_publishes_one_port_on_loopback_and_pins_its_images(stack):
    services = stack.services
    assert [(n, p["host_ip"]) for n, s in services.items() for p in s.get("ports", [])] == [
        ("server", "127.0.0.1")
    ]
    assert all(re.search(r":\d+\.\d+", services[name]["image"]) for name in ("db", "s3"))
    assert all(volume["type"] == "volume" for s in services.values() for volume in s["volumes"])
    assert requests.get(stack.environment["MLFLOW_S3_ENDPOINT_URL"] + "/oneread").status_code == 403


def test_seaweedfs_is_not_redirected_to_itself(stack):
    assert "+ client .s3" in stack.log("s3")
    assert "redirected to leader" not in stack.log("s3")

"""Logins and permissions, as they are set in MLflow's own screens."""

import shutil
import sqlite3

import pytest
import requests

from tests.support.lab import cli
from tests.support.services import Server

PASSWORD, UMLAUTS = "only-for-this-test", "schöne-Grüße-2026"
ADMIN = ("admin", PASSWORD)
READS = [
    "/studies",
    "/api/2.0/mlflow/experiments/search?max_results=1",
    "/api/2.0/mlflow-artifacts/artifacts?path=0",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory, empty_workspace):
    folder = shutil.copytree(empty_workspace, tmp_path_factory.mktemp("logins") / "workspace")
    with Server(folder, "--auth", ONEREAD_ADMIN_PASSWORD=PASSWORD) as server:
        yield server


def call(site, login, method, path, version=2, **body):
    url = f"{site.url}/ajax-api/{version}.0/mlflow/{path}"
    return requests.request(method, url, json=body, auth=tuple(part.encode() for part in login))


def user(site, *arguments, password=PASSWORD, code=0):
    variables = {"MLFLOW_TRACKING_USERNAME": "admin", "MLFLOW_TRACKING_PASSWORD": PASSWORD}
    variables |= {"ONEREAD_NEW_PASSWORD": password, "ONEREAD_WORKSPACE": site.url}
    return cli(site.folder, "user", *arguments, code=code, **variables)


def test_a_name_and_a_password_outside_ascii_work_on_every_kind_of_route(site):
    assert call(site, ADMIN, "POST", "users/create", username="josé", password=PASSWORD).ok
    change = {"username": "josé", "password": UMLAUTS, "current_password": PASSWORD}
    assert call(site, ("josé", PASSWORD), "PATCH", "users/update-password", **change).ok
    login = ("josé".encode(), UMLAUTS.encode())
    assert [requests.get(site.url + path, auth=login).status_code for path in READS] == [200] * 3
    user(site, "josé", "--role", "writer", "--keep-password")
    upload = f"{site.url}/api/2.0/mlflow-artifacts/artifacts/0/a.txt"
    assert requests.put(upload, b"a", auth=login).ok
    assert requests.get(upload, auth=login).content == b"a"
    variables = {"MLFLOW_TRACKING_USERNAME": "josé", "MLFLOW_TRACKING_PASSWORD": UMLAUTS}
    assert cli(site.folder, "studies", "--json", "--workspace", site.url, **variables).stdout


@pytest.mark.parametrize("name", ["a:b", "a\tb"])
def test_a_name_that_no_client_could_send_is_refused(site, name):
    reply = call(site, ADMIN, "POST", "users/create", username=name, password=PASSWORD)
    assert (reply.status_code, "colon" in reply.text) == (400, True)
    assert "colon" in user(site, name, code=2).stderr


def test_a_new_password_leaves_the_role(site):
    assert user(site, "bo").stdout == "bo is a reader.\n"
    user(site, "bo", "--role", "writer", "--keep-password")
    assert user(site, "bo", password=UMLAUTS).stdout == "bo is a writer.\n"
    assert call(site, ("bo", UMLAUTS), "POST", "experiments/create", name="bo's").ok
    assert "--role" in user(site, "bo", "--keep-password", code=2).stderr
    assert user(site, "admin").stdout == "admin is an admin.\n"


def test_a_permission_is_honoured_or_refused(site):
    user(site, "cy")
    roles = requests.get(f"{site.url}/ajax-api/3.0/mlflow/roles/list", auth=ADMIN).json()["roles"]
    (writer,) = [role for role in roles if role["name"] == "writer"]
    role, held = {"role_id": writer["id"]}, {"role_permission_id": writer["permissions"][0]["id"]}
    grant = {"username": "cy", "resource_type": "experiment", "resource_id": "0"}
    everywhere = {"resource_type": "run", "resource_pattern": "*", "permission": "DENY"}
    for method, path, body in [
        *(("POST", "users/permissions/grant", grant | {"permission": p}) for p in ("DENY", "EDIT")),
        ("POST", "roles/create", {"name": "guests", "workspace": "default"}),
        ("PATCH", "roles/update", role | {"name": "authors"}),
        ("DELETE", "roles/delete", role),
        ("POST", "roles/permissions/add", role | everywhere),
        ("PATCH", "roles/permissions/update", held | {"permission": "READ"}),
        ("DELETE", "roles/permissions/remove", held),
    ]:
        reply = call(site, ADMIN, method, path, 3, **body)
        assert (reply.status_code, "cannot honour" in reply.text) == (400, True), path
    tag = {"experiment_id": "0", "key": "a", "value": "b"}
    assert not call(site, ("cy", PASSWORD), "POST", "experiments/set-experiment-tag", **tag).ok
    assert call(site, ADMIN, "POST", "roles/assign", 3, username="cy", **role).ok
    assert call(site, ("cy", PASSWORD), "POST", "experiments/set-experiment-tag", **tag).ok
    assert call(site, ADMIN, "POST", "users/permissions/grant", 3, **grant, permission="MANAGE").ok


def test_the_servers_owner_resets_the_admin_and_hears_of_an_old_denial(site, tmp_path, capfd):
    user(site, "di", "--role", "writer")
    assert call(site, ("di", PASSWORD), "POST", "experiments/create", name="di's").ok
    folder = shutil.copytree(site.folder, tmp_path / "workspace")
    with sqlite3.connect(folder / "users.db") as users:
        users.execute("UPDATE users SET is_admin = 0")
        users.execute("UPDATE role_permissions SET permission = 'DENY' WHERE permission = 'MANAGE'")
    with Server(folder, "--auth", "--reset-admin", ONEREAD_ADMIN_PASSWORD=UMLAUTS) as reset:
        new = {"username": "new", "password": PASSWORD}
        assert call(reset, ADMIN, "POST", "users/create", **new).status_code == 401
        assert call(reset, ("admin", UMLAUTS), "POST", "users/create", **new).ok
    assert "di can read every study" in capfd.readouterr().err

import http.client
import os
import re
import shutil
import subprocess
import sys

import pytest
import requests

from oneread import InputError
from tests.support.lab import cli, program
from tests.support.services import Server, free_port


def test_another_address_needs_authentication_and_that_needs_a_password(lab):
    assert "Add `--auth`" in lab.cli("serve", "--host", "0.0.0.0", code=2).stderr
    assert "no default password" in lab.cli("serve", "--auth", "--port", 0, code=2).stderr


def test_a_taken_port_is_reported(server, tmp_path):
    assert "another `--port`" in cli(tmp_path, "serve", "--port", server.port, code=2).stderr


def test_oversized_requests_and_mlflows_tools_are_refused(server):
    for path, size in [
        ("/api/2.0/mlflow/runs/log-batch", 33e6),
        ("/api/oneread/1/journal/head", 257e6),
    ]:
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("POST", path, headers={"Content-Length": str(int(size))})
        assert connection.getresponse().status == 413
    for path in ("3.0/mlflow/assistant/config", "2.0/mlflow/gateway-proxy"):
        response = requests.get(f"{server.url}/ajax-api/{path}")
        assert response.status_code == 404
        assert "does not run" in response.json()["message"]
    assert requests.post(f"{server.url}/api/oneread/1/stages/lock", data="{}").status_code == 400


def test_a_stock_mlflow_server_is_told_apart(lab, tmp_path):
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "mlflow.server.fastapi_app:app",
        "--lifespan",
        "off",
    ]
    with subprocess.Popen(
        [*command, "--port", str(port)], cwd=tmp_path, stderr=subprocess.PIPE
    ) as stock:
        try:
            assert any(b"running on" in line for line in stock.stderr)
            lab.workspace = f"http://127.0.0.1:{port}"
            with pytest.raises(InputError, match="stock MLflow server cannot be a workspace"):
                lab.study.status()
        finally:
            stock.kill()


def test_outside_pytest_and_ci_nothing_calls_out(lab, tmp_path, empty_workspace):
    """MLflow switches its telemetry off by itself when it sees their variables."""
    log = tmp_path / "network.log"
    keep = ("PATH", "PYTHONPATH", "LANG")
    for name in [name for name in os.environ if name not in keep]:
        del os.environ[name]
    os.environ.update(ONEREAD_TEST_NETWORK_LOG=str(log), HOME=str(tmp_path))
    with Server(shutil.copytree(empty_workspace, tmp_path / "served")) as server:
        lab.workspace = server.url
        lab.cli("run", "--evaluate", "--workers", 1)
        assert requests.get(f"{server.url}/ajax-api/3.0/mlflow/ui-telemetry").json()[
            "disable_ui_telemetry"
        ]
    assert not log.exists()
    # The watch itself works. This raises the audit event only, and opens no socket.
    subprocess.run(
        [sys.executable, "-c", "import sys; sys.audit('socket.getaddrinfo', 'name.invalid')"],
        capture_output=True,
    )
    assert log.read_text() == "socket.getaddrinfo name.invalid\n"
    os.environ["PYTEST_CURRENT_TEST"] = ""


def test_the_ui_shows_the_ranking_and_promotes_only_the_leader(lab, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    chromium = program("chromium")
    lab.edit(
        candidates={"third": {"loss": 3}, "first": {"loss": 1}, "second": {"loss": 2}}
    ).study.search()
    with (
        Server(lab.folder / ".oneread", lab.folder, command="ui") as server,
        sync_playwright() as playwright,
    ):
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=chromium, args=[only_loopback, "--disable-quic"]
        )
        page = browser.new_page(viewport={"width": 1500, "height": 800})
        expect.set_options(timeout=60_000)
        page.goto(server.link)
        expect(page.locator("h1")).to_have_text("first leads.")
        page.get_by_role("link", name="Runs in MLflow").click()
        names = (
            page.get_by_role("gridcell")
            .get_by_role("link")
            .filter(has_text=re.compile("^(first|second|third)$"))
        )
        expect(names).to_have_count(3)
        page.screenshot(path=tmp_path / "ranking.png")
        rows = sorted(names.all(), key=lambda link: link.bounding_box()["y"])
        assert [link.inner_text() for link in rows] == ["first", "second", "third"]
        # Seeds are folded under their candidates.
        expect(seed := page.get_by_role("link", name="first seed 0")).to_have_count(0)
        rows[0].locator("xpath=ancestor::*[@role='gridcell']").get_by_role("button").first.click()
        expect(seed).to_be_visible()

        def promote(version):
            page.goto(f"{server.url}/#/models/{lab.name}/versions/{version}")
            page.reload()
            page.get_by_title("Add aliases").click()
            dialog = page.get_by_role("dialog")
            dialog.get_by_role("combobox").fill("locked")
            page.keyboard.press("Enter")
            dialog.get_by_text("Add/Edit alias").click()
            dialog.get_by_role("button", name="Save aliases").click()
            return dialog

        expect(promote(2)).to_contain_text("the ranking is led by first, not second")
        page.screenshot(path=tmp_path / "refusal.png")
        assert lab.study.status().stage == "Candidate"
        expect(promote(1)).to_be_hidden()
        page.reload()
        expect(page.get_by_text("oneread.gate.stable_leader")).to_be_visible()
        page.screenshot(path=tmp_path / "version.png")
    assert lab.study.status().stage == "Locked"

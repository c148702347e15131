"""The pages in a real browser: one browser, and one server with logins for all the studies."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from oneread import TaskError
from oneread.tracking_server import wire
from tests.support.lab import Lab, finish, program
from tests.support.services import Server

PASSWORD = "only-for-this-test"
MARKUP = "<img src=x onerror=alert(1)> & </select>"
MANY = {f"M{n:02}": {"loss": 1 + n / 10} for n in range(34, -1, -1)}
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def site(tmp_path_factory, empty_workspace):
    chromium, folder = program("chromium"), tmp_path_factory.mktemp("site")
    workspace = shutil.copytree(empty_workspace, folder / "workspace")
    with (
        Server(workspace, "--auth", ONEREAD_ADMIN_PASSWORD=PASSWORD) as server,
        sync_playwright() as playwright,
    ):
        for name, role in [("ada", "writer"), ("cy", "reader")]:
            user = json.dumps({"name": name, "role": role, "password": PASSWORD})
            put = f"{server.url}{wire.PREFIX}/users/put"
            assert requests.post(put, user, auth=("admin", PASSWORD)).ok
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=chromium, args=[only_loopback, "--disable-quic"]
        )
        expect.set_options(timeout=60_000)
        yield SimpleNamespace(
            url=server.url,
            browser=browser,
            lab=lambda name, **settings: Lab(folder / name, workspace, name=name, **settings),
        )


@pytest.fixture
def page(site):
    """A reader's."""
    login = {"username": "cy", "password": PASSWORD}
    with site.browser.new_context(
        base_url=site.url, viewport=DESKTOP, http_credentials=login
    ) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


@pytest.fixture(scope="module")
def large(site):
    """More runs than MLflow loads at once. The tests below take it from the lock to the result."""
    lab = site.lab("large study", candidates=MANY, base={"loss": 9}, top=2)
    lab.study.search(workers=1)
    return lab


def is_on_the_first_screen(page, locator):
    box = locator.bounding_box()
    size = page.viewport_size
    return box["y"] + box["height"] <= size["height"] and box["x"] + box["width"] <= size["width"]


def assert_answers_at_both_widths(page):
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        assert is_on_the_first_screen(page, page.locator("#answer"))
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


def test_a_running_search_is_followed_without_losing_the_readers_place(site, page):
    lab = site.lab("running", candidates={"A": {"loss": 1}, "B": {"loss": 2, "wait_from": 1}})
    assert page.goto("/studies/running").status == 404
    (lab.folder / "wait").touch()
    search = lab.start("search", "--workers", 1)
    try:
        expect(page.locator("#cells")).to_contain_text("Running: B seed 1")
        expect(page.locator("h1")).to_have_text("A leads so far.")
        expect(page.locator(".progress")).to_contain_text("round 1 needs 1 more cell. At the pace")
        assert_answers_at_both_widths(page)
        page.set_viewport_size({"width": 1280, "height": 300})
        (link := page.locator("#cells a").first).focus()
        page.evaluate("document.getElementById('cells').scrollIntoView()")
        before = page.locator("#cells").bounding_box()["y"]
    finally:
        (lab.folder / "wait").unlink()
        finish(search)
    expect(page.locator(".next")).to_contain_text("oneread lock")
    expect(page.locator("#candidates circle")).to_have_count(6)
    expect(link).to_be_focused()
    assert page.locator("#cells").bounding_box()["y"] == pytest.approx(before, abs=2)


def test_a_failure_has_its_cause_and_output_and_users_text_stays_text(site, page):
    lab = site.lab("failing", candidates={"A": {"loss": 1}, MARKUP: {"note": MARKUP}}, seeds=1)
    lab.redefine("def train(trial):\n    print(trial.candidate)\n    return _train(trial)")
    with pytest.raises(TaskError):
        lab.study.search(workers=1)
    problems, asked = [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: asked.append(request.url))
    page.goto("/studies/failing")
    expect(page.locator(".failures")).to_contain_text(f"{MARKUP} seed 0: KeyError: 'loss'")
    assert_answers_at_both_widths(page)
    expect(output := page.locator("#failures pre")).to_contain_text(MARKUP)
    page.locator("summary").press("Enter")
    expect(output).to_be_hidden()
    expect(page.locator("#cells").get_by_label("seed 0: failed")).to_have_text("✕")
    assert page.locator("img").count() == 0
    assert (problems, set(asked)) == ([], {f"{site.url}/studies/failing"})

    parents = {run.info.run_name: run for run in lab.mlflow_runs("candidate")}
    assert (parents["A"].info.status, parents[MARKUP].info.status) == ("FINISHED", "FAILED")
    assert parents[MARKUP].info.end_time > parents[MARKUP].info.start_time
    assert f'\n    note: "{MARKUP}"' in parents[MARKUP].data.tags["mlflow.note.content"]
    lab.study.verify()


def test_a_locked_study_and_any_two_of_its_candidates(site, page, large):
    client, note = large.mlflow(), "mlflow.note.content"
    (leader,) = [run for run in large.mlflow_runs("candidate") if run.info.run_name == "M00"]
    assert "/studies/large%20study" in leader.data.tags[note]
    assert "`oneread lock`" in client.get_registered_model(large.name).description
    client.set_tag(leader.info.run_id, note, "mine")
    client.update_model_version(large.name, "1", "mine")
    client.set_registered_model_alias(large.name, "locked", "1")
    assert not large.receipt.exists()
    printed = large.cli("status", "--full").stdout
    assert json.loads(large.receipt.read_text())["stage"] == "Locked"
    tags = client.get_run(leader.info.run_id).data.tags
    assert (tags[note], tags["oneread.stage"]) == ("mine", "Locked")
    assert client.get_model_version(large.name, "1").description == "mine"

    page.goto("/")
    page.get_by_role("link", name=large.name).click()
    expect(page.locator("h1")).to_have_text("M00 is locked.")
    expect(page.locator(".next")).to_contain_text("oneread evaluate")
    assert_answers_at_both_widths(page)
    sentences = page.locator(".sentence").all_inner_texts()
    assert len(sentences) == 6
    for said in sentences:
        assert said in " ".join(printed.replace("`", "").split())
    assert page.locator(".ranking th a").all_inner_texts() == sorted(MANY)[:30]
    page.get_by_role("link", name="Last").click()
    page.get_by_role("combobox").last.select_option("M34")
    page.get_by_role("button", name="Show").press("Enter")
    expect(page.locator(".pair .setting")).to_have_text(["1.0", "4.4"])
    expect(page.locator("polyline.a")).to_have_count(3)
    expect(page.locator("polyline.b")).to_have_count(2)

    colours = "getComputedStyle(document.body).color"
    light = page.evaluate(colours)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(colours) != light
    page.emulate_media(media="print")
    assert page.evaluate(colours) == light


def test_a_reader_sees_the_targets_result_and_nothing_else_of_it(site, page, large):
    large.study.lock()
    (arms := large.folder / "arms.yaml").write_text(
        "{name: c, from: base, seeds: 1, arms: {plain: {loss: 3}, other: {loss: 4}}}"
    )
    large.study.compare(arms, workers=1)
    large.study.evaluate()
    page.goto("/studies/large study")
    expect(page.locator(".answer .target")).to_contain_text(
        "first read on the held-out target: error 2, rows 9. On error the locked model beats the "
        "best of 2 baselines, plain at 6, by 4"
    )
    assert_answers_at_both_widths(page)
    target = large.folder / "target"
    hidden = [str(target), *(file.name for file in target.iterdir()), "units.csv"]
    hidden += [row for file in target.iterdir() for row in file.read_text().split()]
    assert [text for text in hidden if text in page.content()] == []

    answer = page.locator(".answer .leader, .answer .certainty, .answer .target").all_inner_texts()
    page.context.set_offline(True)
    page.goto(large.study.report().as_uri())
    assert page.locator(".answer > div").all_inner_texts() == answer
    expect(page.get_by_role("heading", name="What this does not show")).to_be_visible()
    large.study.verify()


def test_mlflows_table_starts_with_the_ranking_and_keeps_it(site, page, large):
    large.study.run(evaluate=True, workers=1)
    page.goto("/studies/large study")
    with page.expect_response(lambda reply: "shortlist" in (reply.request.post_data or "")) as load:
        page.get_by_role("link", name="Runs in MLflow").click()
    loaded = {run["info"]["run_id"] for run in load.value.json()["runs"]}
    finalists = large.study.runs(candidate=["M00", "M01"])["run_id"]
    assert {*finalists, large.state.result.run_id} <= loaded

    def assert_ranking_is_shown():
        for name in ("rank", "round2.composite", "round2.composite_sd", "oneread.stage"):
            expect(
                heading := page.get_by_role("columnheader", name=name, exact=True).first
            ).to_be_visible()
            assert is_on_the_first_screen(page, heading)
        expect(page.locator("[row-index='0']").first).to_contain_text("M00")

    assert_ranking_is_shown()
    expect(page.get_by_text(re.compile("BAD_REQUEST|PERMISSION_DENIED"))).to_have_count(0)
    page.get_by_role("link", name="M01", exact=True).click()
    expect(page.get_by_role("link", name="The study's page").last).to_be_visible()
    page.go_back()
    assert_ranking_is_shown()
    page.reload()
    assert_ranking_is_shown()


def test_a_writer_removes_their_own_labels_and_no_others(site, large):
    large.study.lock()

    def call(user, method, path, **more):
        url = f"{site.url}/ajax-api/2.0/mlflow/{path}"
        body = {"name": large.name, **more}
        return requests.request(method, url, json=body, auth=(user, PASSWORD)).ok

    alias, tag = "registered-models/alias", "model-versions/delete-tag"
    assert call("ada", "POST", alias, alias="mine", version="2")
    assert call("ada", "POST", "model-versions/set-tag", version="2", key="mine", value="1")
    for user, may in [("cy", False), ("ada", True)]:
        assert call(user, "DELETE", alias, alias="mine") is may
        assert call(user, "DELETE", tag, version="2", key="mine") is may
    assert not call("ada", "DELETE", alias, alias="selected")
    assert not call("ada", "DELETE", tag, version="2", key="oneread.stage")


def test_without_a_login_no_page_shows_anything(site, large):
    study = f"{site.url}/studies/large%20study"
    current = {"If-None-Match": requests.get(study, auth=("cy", PASSWORD)).headers["ETag"]}
    assert requests.get(study, headers=current, auth=("cy", PASSWORD)).status_code == 304
    assert requests.get(study, headers=current).status_code == 401
    assert requests.post(study, auth=("ada", PASSWORD)).status_code == 403
    wrong = {"username": "cy", "password": "a-wrong-password"}
    with site.browser.new_context(base_url=site.url, http_credentials=wrong) as context:
        page = context.new_page()
        for path in ("/", "/studies", "/studies/large study"):
            assert page.goto(path).status == 401
            expect(page.locator("h1")).to_have_text("Log in")
            assert not re.search("large|M00|MLFLOW", page.content())
            anonymous = requests.get(site.url + path, headers={"Accept": "text/html"})
            assert anonymous.status_code == 401
            assert "large" not in anonymous.text

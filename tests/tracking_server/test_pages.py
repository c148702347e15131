"""The pages in a real browser: one browser, and one server with logins for all the studies."""

import csv
import json
import os
import re
import shutil
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from oneread import TaskError
from oneread.reporting.render import web
from oneread.tracking_server import wire
from tests.reporting.test_answer import view_of
from tests.support.lab import Lab, cli, finish, program
from tests.support.ledger import Ledger, candidates, scripted
from tests.support.paper import METHODS, paper_lab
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
            workspace=workspace,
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


# Each figure on the page that is broken over two lines, or hidden in part by its box or the window.
CUT_FIGURES = r"""() => {
  const cut = [], texts = document.createTreeWalker(document.querySelector("main"), 4);
  for (let node; (node = texts.nextNode()); ) {
    if (node.parentElement.closest("pre, option, title, .digests, details:not([open])")) continue;
    const frame = node.parentElement.closest(".wide") || document.body;
    const edge = frame.getBoundingClientRect().right;
    for (const figure of node.data.matchAll(/\d+\.\d+/g)) {
      const range = new Range();
      range.setStart(node, figure.index);
      range.setEnd(node, figure.index + figure[0].length);
      const boxes = [...range.getClientRects()];
      if (boxes.length > 1 || boxes.some((box) => box.right > edge + 1)) cut.push(node.data);
    }
  }
  return cut;
}"""


def assert_is_whole_at_both_widths(page, folder):
    """The screenshots are for a person to look at."""
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        page.screenshot(path=folder / f"{size['width']}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        assert page.evaluate(CUT_FIGURES) == []


def download(page, name):
    with page.expect_download() as started:
        page.get_by_label(f"Download {name}", exact=True).click()
    assert started.value.suggested_filename == name
    return started.value.path().read_text()


def texts_of(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall("{*}text")]


def test_a_near_tie_is_the_headline_with_its_ways_on(site, page, tmp_path):
    close = {"adam": {"loss": [1, 1.4, 1.2]}, "随机梯度": {"loss": [1.3, 1.1, 1.5]}}
    lab = site.lab("near tie", candidates=close)
    printed = lab.cli("search", "--workers", 1)
    assert "Glyph" not in printed.stderr
    page.goto("/studies/near tie")
    expect(page.locator("h1")).to_have_text(
        "Too close to call: adam leads, but 随机梯度 may be as good."
    )
    lock, more = page.locator(".next li").all_inner_texts()
    assert lock.startswith("oneread lock to lock adam. Cost: no more runs")
    assert re.search(r"Set seeds: .* oneread amend .* Cost: about \d+ more runs", more)
    in_terminal = printed.stderr.replace("`", "").replace(f" --workspace {lab.workspace}", "")
    assert f"Next, choose one:\n  - {lock}\n  - {more}" in in_terminal
    assert_answers_at_both_widths(page)
    assert_is_whole_at_both_widths(page, tmp_path)
    assert "2. 随机梯度" in texts_of(download(page, "candidates.svg"))


@pytest.fixture(scope="module")
def grid(site):
    """`lr` moves the loss most, then `depth`, then `optimizer`, and `warmup_steps` hardly."""
    values = {"warmup_steps": [0, 100, 200, 400], "optimizer": ["adam", "sgd"]}
    values |= {"depth": [2, 4, 8, 16, 32], "lr": [0.0001, 0.001, 0.01, 0.1, 1.0]}
    lab = site.lab("grid", score={"weights": {"error": 1}}, top=3)
    del lab.settings["candidates"]
    lab.edit(grid=values, seeds={"discovery": 1, "confirm": 3, "max": 5}).redefine(
        "import math, random\n"
        "def train(trial):\n"
        "    c = trial.config\n"
        "    c['loss'] = abs(math.log10(c['lr']) + 2) + 1 / c['depth'] + c['warmup_steps'] / 9e3\n"
        "    c['loss'] += (c['optimizer'] == 'sgd') / 5 + random.Random(trial.seed).random() / 99\n"
        "    return {'error': _train(trial)['loss']}"
    ).study.search(workers=2)
    return lab


def test_a_grid_of_200_can_be_searched_sorted_and_learnt_from(page, grid, tmp_path):
    page.goto("/studies/grid")
    settings = page.locator("#settings td:first-child").all_inner_texts()
    assert settings == ["lr", "depth", "optimizer", "warmup_steps"]
    assert "composite" not in page.locator("main").inner_text().lower()
    assert_is_whole_at_both_widths(page, tmp_path)
    assert texts_of(download(page, "setting-lr.svg"))[:3] == ["lr", "0.0001", "0.001"]
    assert len(download(page, "candidates.csv").splitlines()) == 201

    names, box = page.locator(".ranking tbody th a"), page.get_by_role("searchbox")
    for text, number in [("SGD", 100), ("depth=2", 40), ("lr <= 0.001 and optimizer = adam", 40)]:
        box.fill(text)
        box.press("Enter")
        expect(page.locator("#candidates")).to_contain_text(f"{number} of 200 candidates match")
    page.get_by_label("Sort by").select_option("config.depth")
    page.get_by_label("Order").select_option("desc")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".ranking .group th")).to_have_text("By depth")
    expect(names.first).to_have_text("warmup_steps=0,optimizer=adam,depth=32,lr=0.001")
    rows = list(csv.DictReader(download(page, "candidates.csv").splitlines()))
    assert [int(row["config.depth"]) for row in rows] == sorted([2, 4, 8, 16, 32] * 8)[::-1]
    assert r"warmup\_steps=0" in download(page, "candidates.tex")
    box.fill("rate < 1")
    box.press("Enter")
    expect(page.locator("#find .caveat")).to_contain_text("The runs have no rate")


def test_the_report_as_a_file_has_its_result_near_the_top_and_its_downloads(page, grid, tmp_path):
    grid.study.lock()
    (arms := grid.folder / "arms.yaml").write_text(
        "{name: c, from: locked, seeds: 2, arms: {small: {depth: 2}, huge: {depth: 64}}}"
    )
    grid.study.compare(arms, workers=1)
    grid.study.evaluate()
    page.context.set_offline(True)
    page.goto(grid.study.report().as_uri())
    expect(page.locator("h1")).to_contain_text("The baseline huge did better there.")
    assert_is_whole_at_both_widths(page, tmp_path)
    page.set_viewport_size(PHONE)
    assert is_on_the_first_screen(page, page.locator(".answer .target"))
    assert page.locator("#target").bounding_box()["y"] < 1.5 * PHONE["height"]
    for kind, endings in [("table:not(details table)", ["csv", "tex"]), (".chart", ["svg"])]:
        for ending in endings:
            links = page.locator(f"a[download$='.{ending}']")
            assert links.count() >= page.locator(kind).count() > 3
    assert download(page, "baselines.csv").startswith("model,metric,mean,sd,n\n")
    assert download(page, "settings.tex").startswith("\\begin{tabular}")
    labels = " ".join(texts_of(download(page, "round-1-1-seed.svg")))
    assert len(set(re.findall(r"warmup_steps=\S+lr=[\d.]+", labels))) == 25


def test_a_papers_page_has_its_table_its_diagram_and_its_members(site, page, tmp_path):
    methods = METHODS | {"<i>k</i>-NN": {"base": {"loss": 3}}}
    lab = paper_lab(tmp_path / "paper", site.workspace, name="a paper", methods=methods)
    lab.study.run()
    page.goto("/studies")
    page.get_by_role("link", name="a paper", exact=True).click()
    os.environ.update(MLFLOW_TRACKING_USERNAME="cy", MLFLOW_TRACKING_PASSWORD=PASSWORD)
    expect(page).to_have_url(cli(lab.folder, "ui", "--workspace", site.url).stdout.strip())
    expect(page.locator("h1")).to_have_text("6 of 6 members Locked. No target has been opened.")
    lab.study.evaluate()
    expect(page.locator("h1")).to_contain_text("good has the best mean rank, and is not shown")
    expect(page.locator("#answer table b")).to_have_text(["2.001 ± 0.001"] * 2 + ["1.00"])
    assert page.locator("main i").count() == 0
    assert page.locator("#ranks img").evaluate("image => image.naturalWidth") > 0
    assert "toprule" in download(page, "table.tex")
    assert_is_whole_at_both_widths(page, tmp_path)
    page.locator("#members a").first.click()
    expect(page.locator("#answer")).to_contain_text("a paper.one.good")


def test_the_row_being_read_stays_and_a_frozen_part_is_admitted(page):
    """The page comes from a ledger in memory, so that the test decides when rows enter."""
    losses = {f"M{n}": [30 - n] for n in range(28)}
    ledger = Ledger(candidates=candidates(**{name: {"n": name} for name in losses}))

    def train(numbers):
        for number in numbers:
            ledger.accept(scripted(losses, f"M{number}", 0))

    def reply(route):
        text = web.study(view_of(ledger), {}, str(ledger.state.seq))
        route.fulfill(body=text, content_type="text/html")

    train(range(14))
    page.route("**/studies/toy", reply)
    page.set_viewport_size({"width": 1280, "height": 300})
    page.goto("/studies/toy")
    (link := page.get_by_label("Compare M5 with")).focus()
    before = link.bounding_box()["y"]
    page.evaluate("getSelection().selectAllChildren(document.querySelector('h1'))")
    link.focus()
    train(range(14, 28))
    expect(page.locator("#connection")).to_contain_text("Not current where you have selected")
    expect(link).to_have_attribute("aria-label", "Compare M5 with M27")
    expect(link).to_be_focused()
    assert link.bounding_box()["y"] == pytest.approx(before, abs=2)
    page.evaluate("getSelection().empty()")
    expect(page.locator("h1")).to_have_text("M27 leads so far.")
    expect(page.locator("#connection")).to_have_text("Live")


def test_a_running_search_is_followed_without_losing_the_readers_place(site, page):
    lab = site.lab("running", candidates={"A": {"loss": 1}, "B": {"loss": 2, "wait_from": 1}})
    assert page.goto("/studies/running").status == 404
    (lab.folder / "wait").touch()
    search = lab.start("search", "--workers", 1)
    try:
        expect(page.locator("#cells")).to_contain_text("Running: B seed 1")
        parents = {run.info.run_name: run.info.status for run in lab.mlflow_runs("candidate")}
        assert parents == {"A": "FINISHED", "B": "SCHEDULED"}
        expect(page.locator("h1")).to_have_text("A leads so far.")
        expect(page.locator(".progress")).to_contain_text("round 1 needs 1 more cell. At the pace")
        assert_answers_at_both_widths(page)
        page.set_viewport_size({"width": 1280, "height": 300})
        (link := page.locator("#cells a").first).focus()
        page.evaluate("document.getElementById('cells').scrollIntoView()")
        before = link.bounding_box()["y"]
    finally:
        (lab.folder / "wait").unlink()
        finish(search)
    expect(page.locator(".next")).to_contain_text("oneread lock")
    expect(page.locator("#candidates circle")).to_have_count(6)
    expect(link).to_be_focused()
    assert link.bounding_box()["y"] == pytest.approx(before, abs=2)


def test_a_failure_has_its_cause_and_output_and_users_text_stays_text(site, page):
    lab = site.lab("failing", candidates={"A": {"loss": 1}, MARKUP: {"note": MARKUP}}, seeds=1)
    lab.redefine(
        "def train(trial):\n    print('.\\n' * 99, trial.candidate)\n    return _train(trial)"
    )
    with pytest.raises(TaskError):
        lab.study.search(workers=1)
    problems, asked = [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: asked.append(request.url))
    page.goto("/studies/failing")
    expect(page.locator(".failures")).to_contain_text(f"{MARKUP} seed 0: KeyError: 'loss'")
    assert_answers_at_both_widths(page)
    expect(output := page.locator("#failures pre")).to_contain_text(MARKUP)
    shown, whole = output.bounding_box(), output.locator("samp").bounding_box()
    assert whole["y"] < shown["y"] < whole["y"] + whole["height"] < shown["y"] + shown["height"]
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

    page.goto("/studies")
    line = page.get_by_role("row").filter(has_text="failing")
    expect(line).to_contain_text("stopped 1 cell failed: KeyError: 'loss'")
    (failed,) = [run for run in lab.mlflow_runs() if run.info.status == "FAILED"]
    lab.mlflow().delete_run(failed.info.run_id)
    assert lab.study.status().failures == []
    expect(line).not_to_contain_text("failed")
    assert "1 cell failed" not in page.request.get("/studies/failing").text()


def test_a_locked_study_and_any_two_of_its_candidates(site, page, large):
    client, note = large.mlflow(), "mlflow.note.content"
    (leader,) = [run for run in large.mlflow_runs("candidate") if run.info.run_name == "M00"]
    assert "/studies/large%20study" in leader.data.tags[note]
    assert "`oneread lock`" in client.get_registered_model(large.name).description
    versions = [client.get_model_version(large.name, n) for n in "12"]
    assert versions[0].creation_timestamp > versions[1].creation_timestamp  # MLflow's order
    assert [version.description.splitlines()[0] for version in versions] == [
        "★ LEADER.",
        "Finalist, rank 2.",
    ]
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
    assert len(sentences) == 5
    for said in sentences:
        assert said in " ".join(printed.replace("`", "").split())
    assert page.locator(".ranking tbody th a").all_inner_texts() == sorted(MANY)[:30]
    page.get_by_role("link", name="Last").click()
    page.locator("#pair").get_by_role("combobox").last.select_option("M34")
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

    # A colleague's browser has no state, and that of a former workspace hides every run.
    number, address = large.state.experiment, page.url
    key = f'MLflowLocalStorage-1.1-ExperimentPage-["{number}"]-ReactComponentState'
    stale = {"selectedColumns": ["metrics.`theirs`"], "searchFilter": "tags.gone = 'yes'"}
    page.goto("/studies")
    page.evaluate("localStorage.clear()")
    page.goto(address)
    assert_ranking_is_shown()
    page.goto("/?mlflow#/experiments")
    left = {key: json.dumps(stale), f"oneread.created.{number}": "1"}
    page.evaluate("left => Object.assign(localStorage, left)", left)
    page.get_by_role("link", name=large.name).first.click()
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

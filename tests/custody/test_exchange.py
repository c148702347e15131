"""Two workspaces, three files, and a release that rests on the custodian's word."""

import json
import shutil
import stat
import zipfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import oneread
from oneread import InputError, OnereadError, Refused, VerificationError
from oneread.platform import digests
from oneread.protocol.exchange import Answer, Question
from oneread.registry.target import signing_key
from oneread.steps.verifying import verify_release
from oneread.verbs import workspaces
from tests.support.custodian import Custodian, leaks
from tests.support.lab import Lab, bare_python, cli
from tests.support.releases import rewrite, run_checker


@pytest.fixture(scope="module")
def sent(tmp_path_factory, empty_workspace):
    """A locked study with a comparison, its request, and the answer that is not recorded yet."""
    folder = tmp_path_factory.mktemp("exchange")
    lab = Lab(folder / "author")
    for workspace in (lab.folder / ".oneread", folder / "plant/workspace"):
        shutil.copytree(empty_workspace, workspace)
    custodian = Custodian(folder / "plant", lab.folder / "target")
    request = custodian.take_on(lab)
    (arms := lab.folder / "arms.yaml").write_text(
        "{name: c, from: A, seeds: 1, arms: {a: {}, b: {}}}"
    )
    lab.study.compare(arms, workers=1)
    lab.study.evaluate(request=request)
    assert custodian.answer(request).opened
    return SimpleNamespace(folder=folder, lab=lab, custodian=custodian)


@pytest.fixture
def case(sent, tmp_path):
    """A copy of both sides, for a test to change."""
    folder = shutil.copytree(sent.folder, tmp_path / "copy")
    lab, custodian = Lab.__new__(Lab), Custodian.__new__(Custodian)
    vars(lab).update(vars(sent.lab), folder=folder / "author", settings=dict(sent.lab.settings))
    plant = folder / "plant"
    vars(custodian).update(folder=plant, card=plant / "card.json", workspace=plant / "workspace")
    request, answer = lab.folder / "request.zip", plant / "answer.json"
    return SimpleNamespace(lab=lab, custodian=custodian, request=request, answer=answer)


def test_a_python_task_reaches_a_release_that_verifies_with_the_card(case, tmp_path):
    lab, card = case.lab, case.custodian.card
    waiting = lab.study.status()
    assert waiting.next_arguments == ["--answer", "answer.json"]
    assert waiting.next_step.waits_for == "custodian"
    with pytest.raises(Refused, match="only the custodian of `plant`"):
        lab.study.evaluate()
    with pytest.raises(Refused, match="only the custodian of `plant`"):
        lab.study.unseal(out=tmp_path / "out")
    said = lab.cli("evaluate", "--answer", case.answer).stdout
    assert "opened once. That count rests on the word of the custodian of `plant`" in said
    assert "no answer to 1 other request" in said
    status = lab.study.evaluate(answer=case.answer)  # a second time changes nothing
    assert (status.stage, status.openings, status.post_selection) == ("TargetEvaluated", 1, False)
    assert (status.target, status.source_test) == ({"error": 2, "rows": 9}, {"error": 2, "rows": 5})
    assert "target" in set(lab.study.comparison("c")["on"])
    assert lab.study.verify([card]).unchecked == []

    lab.study.release(release := lab.folder / "release", anonymous=True)
    assert "word of the custodian" in (release / "report.html").read_text()
    verified = cli(tmp_path, "verify", release, "--custodian", card).stdout
    assert "signed the result as opening 1. Signed for A seed 0: error 2, rows 9." in verified
    assert "pass `--custodian`" in verify_release(release, None).unchecked[-1]
    assert "on a custodian's word" in run_checker(release).stdout
    held_out = list((case.custodian.folder / "held out").iterdir())
    rows = [row for file in held_out for row in [*file.read_bytes().split(), file.name.encode()]]
    assert leaks([row for row in rows if len(row) > 9], lab.folder) == []
    assert not any(row in file.read_bytes() for file in (card, case.answer) for row in rows)

    (other := tmp_path / "other.json").write_text(
        json.dumps(json.loads(card.read_text()) | {"key": "0" * 64})
    )
    with pytest.raises(VerificationError, match="does not vouch"):
        verify_release(release, None, [other])
    for number, (kind, change, problem) in enumerate(
        [
            ("evaluated", lambda b: b["metrics"].update(error=0.1), "not those that the custodian"),
            ("opened", lambda b: b["answer"].update(attempts=2), "signature does not hold"),
            ("opened", lambda b: b.pop("answer"), "has no answer"),
            ("locked", lambda b: b.update(verdicts=[]), "shown another lock"),
        ]
    ):
        rewrite(forged := shutil.copytree(release, tmp_path / str(number)), kind, change)
        with pytest.raises(VerificationError, match=problem):
            verify_release(forged, None, [card])


def test_the_same_request_gives_the_same_answer_and_opens_nothing(case):
    before = case.request.read_bytes()
    case.lab.study.evaluate(request=case.request)
    assert case.request.read_bytes() == before
    assert not case.custodian.answer(case.request, "again.json").opened
    assert (case.custodian.folder / "again.json").read_bytes() == case.answer.read_bytes()
    assert case.custodian.openings == 1
    with pytest.raises(InputError, match="another kind of file"):
        case.custodian.answer(case.request, "card.json")


def test_an_author_who_starts_again_is_told_opening_2_and_so_is_their_report(case, empty_workspace):
    lab, custodian = case.lab, case.custodian
    shutil.rmtree(lab.folder / ".oneread")
    shutil.copytree(empty_workspace, lab.folder / ".oneread")
    lab.receipt.unlink()
    custodian.take_on(lab)
    with pytest.raises(Refused, match="for another request"):
        lab.study.evaluate(answer=case.answer)
    with pytest.raises(Refused, match=f"request from the study `{lab.name}`"):
        custodian.answer(case.request)
    arguments = ["answer", case.request, "--out", case.answer, "--workspace", custodian.workspace]
    done = cli(custodian.folder, *arguments, "--declare", "their disk failed")
    assert "Signed as opening 2" in done.stdout
    assert done.stderr.index("What will leave") < done.stderr.index("Opening 2 is on the record")
    status = lab.study.evaluate(answer=case.answer)
    assert (status.openings, status.post_selection) == (2, True)
    lab.study.release(release := lab.folder / "release")
    for report in (lab.study.report(), release / "report.md"):
        assert "this is opening 2, declared: their disk failed" in report.read_text()
    assert "signed the result as opening 2" in verify_release(release, None).openings[0]


def test_an_edited_foreign_or_outdated_answer_is_refused_with_the_cause(case, tmp_path):
    lab, signed = case.lab, json.loads(case.answer.read_text())
    key, model = next(iter(signed["models"].items()))
    edits = [
        {"opening": 0},
        {"declaration": "added"},
        {"signature": ""},
        {"lock": "0" * 64},
        {"models": signed["models"] | {key: model | {"metrics": {"error": 0.1}}}},
    ]
    for edit in edits:
        (edited := tmp_path / "edited.json").write_text(json.dumps(signed | edit))
        with pytest.raises(VerificationError, match="answer was edited"):
            lab.study.evaluate(answer=edited)
    with pytest.raises(InputError, match="cannot be read as a custodian's answer"):
        lab.study.evaluate(answer=case.custodian.card)

    # The author plays the custodian, with a key of their own.
    signing_key.create_if_missing(tmp_path)
    own = Answer.model_validate(signed)
    own = own.replace(card=own.card.replace(key=signing_key.public(tmp_path)))
    own = own.replace(signature=signing_key.sign(tmp_path, own.signed_text))
    edited.write_text(own.model_dump_json())
    with pytest.raises(Refused, match="this study's target is with the custodian of `plant`"):
        lab.study.evaluate(answer=edited)

    lab.edit(top=1).study.amend("second thoughts")
    lab.study.run(workers=1)
    with pytest.raises(Refused, match="lock that has been withdrawn"):
        lab.study.evaluate(answer=case.answer)
    assert lab.study.status().stage == "Locked"


def test_an_opening_that_is_resumed_after_another_is_no_first_read(lab, tmp_path):
    workspace = lab.folder / ".oneread"
    card = workspaces.seal(workspace, "t", [lab.folder / "target"], (), (), card=tmp_path / "c")[
        1
    ].card
    parts = dict.fromkeys(digests.PARTS, "0" * 64)
    first, second = (
        Question(request=n * 64, study="s", lock=n * 64, models={"s/1": parts}, metrics=["m"])
        for n in "12"
    )
    with lab.study.session() as session:
        registry = session.registry.custodian
        registry.open(card, first, None, "a", len)
        registry.open(card, second, "again", "b", len)
        registry.open(card, first, None, "c", len)
        answer = registry.sign(card, first, {"s/1": {"m": 1.0, "undeclared": 2.0}})
        assert (answer.opening, answer.attempts, answer.is_first_read) == (1, 2, False)
        assert answer.models["s/1"].metrics == {"m": 1}
        workspaces.seal(workspace, "t", [], ["in 2024"], (), card=tmp_path / "c")
        assert registry.sign(card, second, {}).prior_reads == 1


def test_an_answer_saved_by_a_mail_program_is_the_same_answer(case):
    text = json.dumps(json.loads(case.answer.read_text()), indent=4, sort_keys=True)
    case.answer.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert case.lab.study.evaluate(answer=case.answer).target == {"error": 2, "rows": 9}


def link():
    member = zipfile.ZipInfo("code/key")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


def with_manifest(files, /, **changes):
    return {"request.json": json.dumps(json.loads(files["request.json"]) | changes)}


def relisted(files, name, content):
    listing = json.loads(files["request.json"])["files"]
    listing[name] = digests.of_bytes(content)
    return {name: content} | with_manifest(files, files=listing)


BAD_REQUESTS = {
    "'../out.py' leaves its folder": lambda files: {"../out.py": ""},
    "'/out.py' leaves its folder": lambda files: {"/out.py": ""},
    "is a link": lambda files: {link(): "../../workspace/vault"},
    "too large": lambda files: {"code/zeros": bytes(60_000_000)},
    "differ in 'code/more.py'": lambda files: {"code/more.py": ""},
    "code/task.py changed": lambda files: {"code/task.py": ""},
    "locked digests: code changed": lambda files: relisted(files, "code/task.py", b""),
    "no digest covers": lambda files: relisted(files, "models/0/extra.py", b""),
    "not an intact lock": lambda files: with_manifest(files, study="another"),
    "one line of printable": lambda files: with_manifest(files, metrics=["a\nWhat will leave:"]),
    "not JSON": lambda files: {"request.json": "[" * 100_000},
}


@pytest.mark.parametrize("cause", BAD_REQUESTS)
def test_a_bad_request_is_refused_before_anything_runs(cause, sent, tmp_path):
    with zipfile.ZipFile(sent.lab.folder / "request.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(bad := tmp_path / "bad.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (files | BAD_REQUESTS[cause](files)).items():
            archive.writestr(name, content)
    with pytest.raises(InputError, match=f"Nothing was run or opened.*{cause}"):
        sent.custodian.answer(bad, tmp_path / "answer.json")


def test_a_custodian_sets_the_limits_and_can_try_a_sample(case, empty_workspace, monkeypatch):
    lab, custodian = case.lab, case.custodian
    lab.study.evaluate(request=case.request, metrics="rows")
    for options, cause in [
        ({"max_numbers": 1}, "asks for 3 numbers"),
        ({"max_size": 1e-6}, "--max-size"),
        ({"confirm": lambda: False}, "Nothing was run"),
    ]:
        with pytest.raises(OnereadError, match=cause):
            custodian.answer(case.request, declare="more", **options)
    with pytest.raises(Refused, match="sample has a file of the target"):
        oneread.answer(
            case.request, None, custodian.workspace, sample=custodian.folder / "held out"
        )
    tried = oneread.answer(case.request, None, custodian.workspace, sample=lab.folder / "source")
    assert (list(tried.sample.values()), tried.answer) == ([{"rows": 5}] * 3, None)
    with pytest.raises(Refused, match="does not have that key"):
        oneread.answer(case.request, case.answer, empty_workspace)
    (tools := lab.folder / "tools").mkdir()
    monkeypatch.setenv("PATH", str(tools))
    for program in ("sh", "rm", "setpriv"):
        (tools / program).symlink_to(shutil.which(program, path="/usr/bin:/bin"))
    (tools / "unshare").write_text("#!/bin/sh\necho 'Operation not permitted' >&2; exit 1")
    (tools / "unshare").chmod(0o755)
    with pytest.raises(Refused, match="cannot confine the code here: Operation not permitted"):
        custodian.answer(case.request, declare="more")
    assert custodian.openings == 1


SCORE = """import json, pathlib, sys, oneread.task
files = pathlib.Path(sys.argv[1]).iterdir()
rows = [len(word) for file in files for word in file.read_text().split()]
rows[0] += float(open("extra/w.txt").read())
oneread.task.bootstrap(len(rows), lambda at: {"total": sum(rows[n] for n in at)}, sys.argv[2], 50)
print("rows", len(rows))
"""


def test_a_command_task_goes_through_with_its_inputs_and_another_interpreter(backend, tmp_path):
    lab = backend.lab()
    # On a server, one workspace serves both, which tests the routes of both.
    shared = backend.workspace if backend.kind != "embedded" else None
    custodian = Custodian(tmp_path / "plant", lab.folder / "target", shared)
    (lab.folder / "score.py").write_text(SCORE)
    (lab.folder / "extra").mkdir()
    (lab.folder / "extra/w.txt").write_text("1")
    task = {"train": "sh -c 'echo 1 > \"$0/w\"; echo loss 1' {out}"}
    task["evaluate"] = "python score.py {root} {out}"
    task["metrics"] = {"loss": r"loss (\S+)", "rows": r"rows (\S+)"}
    python = bare_python(tmp_path / "own")
    settings = {"task": task, "inputs": "extra", "python": str(python), "candidates": {"A": {}}}
    request = custodian.take_on(lab, **settings, score={"weights": {"loss": 1}})
    custodian.answer(request, python=bare_python(tmp_path / "theirs"))
    target = lab.study.evaluate(answer=custodian.folder / "answer.json").target
    assert (target["rows"], target["total"]) == (9, 145)
    assert target["total.low95"] <= 145 < target["total.high95"]
    lab.study.release(release := lab.folder / "release")
    assert (
        "signature, by the custodian" in verify_release(release, None, [custodian.card]).checked[-1]
    )
    rows = [row for file in custodian.target.iterdir() for row in file.read_bytes().split()]
    assert leaks(rows, lab.folder) == []


def test_a_card_is_not_taken_for_the_target_or_read_as_a_source(lab, tmp_path):
    (only := tmp_path / "only.txt").write_text("the target")
    workspaces.seal(lab.folder / ".oneread", "one", [only], (), (), card=lab.folder / "card.json")
    with pytest.raises(InputError, match="no space after the second colon"):
        lab.edit(target={"custodian": "card.json"}).study.check()
    shutil.copy(only, lab.folder / "source")
    with pytest.raises(Refused, match="source overlaps the target"):
        lab.edit(target="custodian:card.json").study.check()


def test_the_forecaster_goes_through(lab, tmp_path):
    generator = np.random.default_rng(0)
    for side, sessions in [("source", 6), ("target", 2)]:  # simulated noise
        shutil.rmtree(lab.folder / side)
        (lab.folder / side).mkdir()
        for n in range(sessions):
            table = pd.DataFrame(generator.normal(size=(120, 3)), columns=["a", "b", "u"])
            table.to_csv(lab.folder / side / f"{n}.csv", index=False)
    shutil.copytree(lab.folder / ".oneread", tmp_path / "plant/workspace")
    custodian = Custodian(tmp_path / "plant", lab.folder / "target")
    request = custodian.take_on(
        lab,
        task="forecast",
        source="source",
        data={"sensors": ["a", "b"], "actions": ["u"], "simulated": True},
        candidates={"A": {"pretrain_steps": 2, "finetune_steps": 2}},
        score={"weights": {"clean_rmse": 1}},
        gate_seeds=0,
    )
    custodian.answer(request)
    target = lab.study.evaluate(answer=custodian.folder / "answer.json").target
    assert 0.8 < target["rmse"] < 2
    lab.study.release(release := tmp_path / "release")
    assert "opening 1" in verify_release(release, None, [custodian.card]).openings[0]
    rows = [file.read_bytes().splitlines()[5] for file in custodian.target.iterdir()]
    assert leaks([value for row in rows for value in row.split(b",")], lab.folder, release) == []

"""What a release's ledger extract may leave out, and what it may not."""

import json
import shutil
import tarfile

import pytest

from oneread import InputError, Refused, TaskError
from oneread.platform import digests
from oneread.protocol import events
from oneread.protocol.openings import INDEX
from oneread.reporting.release import check_release
from oneread.steps.verifying import verify_release
from tests.compat.studies import read_golden
from tests.reporting.test_release import DECLARED, append
from tests.support.lab import ROOT, Lab
from tests.support.releases import assert_both_refuse, forge, lines_of

pytestmark = pytest.mark.slow


def withholding(lines, line):
    digest = {"seq": line["seq"], "digest": line.get("digest") or digests.of_bytes(line["text"])}
    return [digest if other is line else other for other in lines]


def test_no_entry_of_a_study_or_its_target_can_be_withheld(lab, tmp_path):
    other = Lab(tmp_path / "other", lab.folder / ".oneread", seeds=1)
    other.edit(target=str(lab.folder / "target")).study.run(evaluate=True)
    (lab.folder / "break_target").touch()
    lab.edit(**DECLARED, seeds=1, prior_reads="a plot").study.run()
    with pytest.raises(TaskError):
        lab.study.evaluate("after the other study")
    (lab.folder / "break_target").unlink()
    lab.edit(top=1).study.amend("after a glimpse")
    lab.study.run()
    assert lab.study.evaluate("once more").openings == 3
    lab.study.release(folder := tmp_path / "release")
    forge(folder, lines := lines_of(folder))
    assert verify_release(folder, None).unchecked == ["a signature, as the release has none"]
    shown = [line for line in lines if "text" in line]
    assert [line["kind"] for line in shown if line["study"] == other.name] == ["opened"]
    for line in shown:
        forge(folder, withholding(lines, line))
        assert_both_refuse(folder)

    # Nor does it help to mend the list, or to pass the release off as one that has none.
    first = next(line for line in shown if line["kind"] == "looked")
    rest = [line["seq"] for line in shown[:-1] if line is not first]
    for change in (lambda file: file.write_text(f"{rest}\n"), lambda file: file.unlink()):
        change(folder / INDEX)
        forge(folder, withholding(lines, first))
        assert_both_refuse(folder, r"entries\.json (changed|is missing)")
    short = events.Released(anonymous=False, files={INDEX: digests.of_bytes("[]")}, verdicts=[])
    with lab.study.session() as session, pytest.raises(Refused, match="that the release lacks"):
        session.registry.ledger.release(lab.name, short)


def test_a_release_without_a_list_says_what_it_cannot_show(tmp_path):
    with tarfile.open(ROOT / "tests/fixtures/format-0001.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    lines = lines_of(folder := tmp_path / "release")
    forge(folder, withholding(lines, next(x for x in lines if x.get("kind") == "published")))
    assert "as the release does not list its own" in verify_release(folder, None).unchecked[-1]


def test_a_release_without_a_list_cannot_withhold_an_earlier_opening():
    def problems(old, new):
        entries = [
            check_release.Entry(e["seq"], e["study"], e["kind"], "", json.loads(text)["body"])
            for e in read_golden("ledger")
            if e["study"] in ("", "first")
            for text in [e["text"].replace(old, new)]
        ]
        check_release.check_nothing_withheld(entries, None, found := check_release.Findings())
        return found.problems

    assert problems("", "") == []
    (problem,) = problems('"number":1,"comp', '"number":2,"comp')
    assert "withholds an opening that came before opening 2" in problem


SAVES_ITS_CONFIG = """
_train, _evaluate = train, evaluate
def train(trial):
    import json
    (trial.out / "saved.json").write_text(json.dumps(trial.config))
    return _train(trial)
def evaluate(evaluation):
    assert evaluation.config["cache_dir"].startswith("/scr" + "atch")
    (evaluation.out / "log.txt").write_text(evaluation.config["cache_dir"] + "/features")
    return _evaluate(evaluation)
"""


def test_a_config_value_is_warned_of_and_redacted_from_every_file(lab, tmp_path):
    append(lab.folder / "task.py", SAVES_ITS_CONFIG)
    lab.edit(**DECLARED, seeds=1, base={"cache_dir": "/scratch/old_é"}, data={"site": "Plant-B"})
    assert "`--redact cache_dir`" in lab.study.check().warnings[0]
    lab.study.search()
    lab.edit(base={"cache_dir": "/scratch/x"}).study.amend("the cache is in /scratch/x now")
    (file := lab.folder / "c.yaml").write_text(
        "{name: c, from: A, seeds: 1, arms: {a: {}, /scratch/y: {cache_dir: /scratch/y}}}"
    )
    lab.study.compare(file)
    lab.study.run(evaluate=True)
    folder = tmp_path / "release"
    with pytest.raises(Refused, match=r"(?s)✗ nothing private.*--redact KEY"):
        lab.study.release(folder)
    with pytest.raises(InputError, match="Did you mean `cache_dir`"):
        lab.study.release(folder, redact="cachedir")
    with pytest.raises(InputError, match="`loss` has none"):
        lab.study.release(folder, redact="loss")
    manifest = lab.study.release(folder, redact=["base.cache_dir", "Plant-B"])
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert [f for f in files for s in (b"/scratch", b"Plant-B") if s in f.read_bytes()] == []
    assert {"configs/locked.json", "model/saved.json"} < set(manifest.redacted_files)
    subset = lab.study.identities()["subset_digest"].iloc[0]
    assert subset in (folder / "manifests/identities.csv").read_text()
    verified = verify_release(folder, folder / "release.pub")
    assert json.loads(lab.receipt.read_text())["ledger_head"]["hash"] in verified.checked[1]
    assert "configs/locked.json" in verified.unchecked[0]
    assert "(declared, amended, comparison" in verified.unchecked[1]

    lines = lines_of(folder)
    edited = next(line for line in lines if line.get("kind") == "amended")
    text = edited["text"].replace('"top":5', '"top":4')
    for forged, problem in [
        ([x | {"text": text} if x is edited else x for x in lines], "chain breaks"),
        (withholding(lines, next(x for x in lines if x.get("kind") == "comparison")), "withholds"),
    ]:
        forge(copy := shutil.copytree(folder, tmp_path / problem), forged)
        assert_both_refuse(copy, problem)

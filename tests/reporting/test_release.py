import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from oneread import InputError, Refused, VerificationError
from oneread.platform import digests, disk
from oneread.reporting.release import check_release
from oneread.reporting.release import gates as release_gates
from oneread.reporting.release.redaction import Redaction
from oneread.reporting.views import identities
from oneread.steps.release import assembling
from oneread.steps.release.clean_run import CleanRun
from oneread.steps.verifying import verify_release
from tests.support.lab import cli, program
from tests.support.releases import assert_both_refuse

DECLARED = {
    "identity": dict.fromkeys(identities.DECLARED, "n/a") | {"epoch": "metric:loss"},
    "licences": dict.fromkeys(["code", "model", "source", "target"], "MIT"),
}
EPISODES = """
def episodes(planning):
    seed = float((planning.model / "weights.txt").read_text().split()[1])
    numbers = range(planning.episodes)
    return [{"interface": "cem", "episode": n, "success": seed + n} for n in numbers]
"""


def append(file, text):
    with file.open("a") as stream:
        stream.write(text)


def swap(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.fixture
def finished(lab):
    os.environ["LOGNAME"] = "mcurie"
    append(lab.folder / "task.py", EPISODES)
    lab.edit(
        **DECLARED,
        explored=240,
        candidates={"<script>x</script>": {"loss": 1}, "=1+1": {"loss": 2}, "a_b&c%": {"loss": 3}},
    )
    (lab.folder / "arms.yaml").write_text(
        "{name: c, from: base, seeds: 2, arms: {a: {loss: 1}, b: {loss: 3}}}"
    )
    lab.study.compare(lab.folder / "arms.yaml")
    lab.edit(top=3).study.amend("Pierre asked for it")
    lab.study.compare(lab.folder / "arms.yaml")
    lab.study.run(evaluate=True)
    lab.study.episodes(3)
    return lab


def test_the_report_has_the_record_verdict_first_and_names_stay_text(finished):
    page = finished.study.report()
    html, markdown = page.read_text(), page.with_suffix(".md").read_text()
    headings = ["Timeline", "Rounds", "Invalid runs", "Comparison: c", "The target in detail"]
    headings += ["Planning (simulated)", "Identity of the result", "What this does not show"]
    assert [line[3:] for line in markdown.splitlines() if line.startswith("## ")] == headings
    assert "first read on the held-out target: error 2" in markdown.split("## ")[0]
    assert "Pierre asked for it" in markdown.split("## ")[0]
    assert "| cem | 2.00 ± 1.00 |" in markdown
    assert "<script" not in html + markdown
    assert html.count('src="data:image/png') == html.count("src=")
    assert html.count("<title>Round ") == markdown.count(".svg)") == 2
    logged = finished.state.published["report"]
    assert logged.files["report.html"] == disk.file_digest(page)
    assert set(
        finished.study.identities().query("on == 'target' and cohort == 'search'")["epoch"]
    ) == {1}


def test_an_anonymous_release_verifies_alone_and_any_changed_byte_fails(finished, tmp_path):
    folder = tmp_path / "release"
    manifest = finished.study.release(folder, anonymous=True, attest="licences")
    assert [name for name, a in manifest.attestations.items() if a.attested] == ["licences"]
    assert "an exploration of 240 trials" in (folder / "report.html").read_text()
    with pytest.raises(InputError, match="not empty"):
        finished.study.release(folder)
    secrets = [
        b"mcurie",
        b"Pierre",
        str(tmp_path).encode(),
        (finished.folder / "target/x.txt").read_bytes()[:16],
    ]
    shutil.rmtree(finished.folder)
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert [(file, s) for file in files for s in secrets if s in file.read_bytes()] == []
    for browsed in (folder, folder / "model"):
        (browsed / ".DS_Store").write_bytes(b"\0")
    assert "the signature, by the key" in cli(folder, "verify").stdout
    subprocess.run([program("sha256sum"), "--quiet", "-c", "SHA256SUMS"], cwd=folder, check=True)
    for file in files:
        content = file.read_bytes()
        file.write_bytes(content[:5] + bytes([content[5] ^ 1]) + content[6:])
        with pytest.raises(VerificationError):
            verify_release(folder, None)
        assert check_release.examine(folder).problems or file.name == "release.sig"
        file.write_bytes(content)

    (added := folder / "code/added.py").touch()
    assert_both_refuse(folder, r"added\.py was added")
    for file in (added, *folder.rglob(".DS_Store")):
        file.unlink()

    # A forger who also writes new checksums and drops the signature.
    swap(folder / "tables/target.csv", "error,2.0", "error,1.0")
    for name in ("SHA256SUMS", "release.sig", "release.pub"):
        (folder / name).unlink()
    (folder / "SHA256SUMS").write_text(digests.sha256sum(disk.folder_digests(folder)))
    assert "target is 1.0, and its results give 2.0" in cli(folder, "verify", code=4).stderr
    assert check_release.examine(folder).problems == ["tables/target.csv changed"]


def test_a_signature_is_checked_against_the_reviewers_copy_of_the_key(finished, tmp_path):
    for name in ("one", "other"):
        finished.study.release(tmp_path / name)
    assert verify_release(tmp_path / "one", tmp_path / "one/release.pub").unchecked == []
    with pytest.raises(VerificationError, match="signature does not hold"):
        verify_release(tmp_path / "one", tmp_path / "other/release.pub")


def episodes(case):
    return next(case.folder.glob("results/*/episodes.csv"))


def drop_last_line(file):
    file.write_text("".join(file.read_text().splitlines(True)[:-1]))


FAULTS = [
    (
        "objective",
        lambda c: swap(c.folder / "manifests/identities.csv", "n/a,n/a,n/a", "--,--,--"),
    ),
    ("objective", lambda c: append(c.folder / "configs/locked.json", " ")),
    (
        "seeds_and_counts",
        lambda c: swap(c.folder / "results/cells.csv", "search,validation", "other,validation"),
    ),
    ("seeds_and_counts", lambda c: drop_last_line(episodes(c))),
    ("model_digests", lambda c: append(c.folder / "model/weights.txt", " ")),
    (
        "model_digests",
        lambda c: swap(c.folder / "results/cells.csv", c.manifest.digests["checkpoint"], "0" * 64),
    ),
    ("nothing_private", lambda c: append(c.folder / "code/task.py", "DATA = '/home/someone/data'")),
    ("nothing_private", lambda c: append(c.folder / "code/task.py", "URI = 's3://bucket/set'")),
    (
        "nothing_private",
        lambda c: append(c.folder / "code/task.py", "api_key = 'made-up-for-a-test'"),
    ),
    (
        "nothing_private",
        lambda c: append(c.folder / "code/task.py", "URL = 'https://mlflow.lab.internal'"),
    ),
    ("nothing_private", lambda c: shutil.copy(f"{c.places[0]}/target/x.txt", c.folder / "results")),
    ("tables_regenerate", lambda c: swap(episodes(c), ",2.0\n", ",7.0\n")),
    ("anonymity", lambda c: append(c.folder / "code/task.py", "# as MCurie has it")),
    ("anonymity", lambda c: append(c.folder / "code/task.py", "# Written by A. N. Other")),
    ("anonymity", lambda c: append(c.folder / "code/task.py", "# ask someone@example.org")),
]


def test_each_gate_fails_for_its_own_fault(finished, tmp_path):
    with finished.study.session() as session:
        clean = assembling.assemble(
            session,
            tmp_path / "clean",
            True,
            [],
            {},
            Redaction(),
            CleanRun(["cpu"], False, (), print),
        )
    for number, (name, harm) in enumerate(FAULTS):
        gate = getattr(release_gates, name)
        assert gate(clean)[0] == []
        harm(case := replace(clean, folder=shutil.copytree(clean.folder, tmp_path / str(number))))
        assert gate(case)[0], (number, name)


@pytest.mark.parametrize(
    "licences", [{"code": "MIT"}, DECLARED["licences"] | {"model": "Proprietary"}]
)
def test_missing_or_closed_licences_stop_a_release_and_leave_nothing(finished, licences):
    with pytest.raises(Refused, match="✗ licences"):
        finished.edit(licences=licences).study.release(finished.folder / "out")
    assert list(finished.folder.glob("*out*")) == []


def test_code_that_leans_on_its_authors_environment_fails_the_clean_gate(lab):
    lab.redefine("def note(text):\n    os.environ['SCRIPTED_FOLDER']")
    lab.edit(**DECLARED).cli("run", "--evaluate", "--workers", 1)
    stderr = lab.cli("release", code=3).stderr
    assert [line for line in stderr.splitlines() if "✗" in line] == [
        "  ✗ clean environment: The task's `evaluate` failed: KeyError: 'SCRIPTED_FOLDER'"
    ]


def test_a_path_in_a_checkpoint_is_released_only_on_the_authors_word(lab):
    lab.redefine(
        "def train(trial):\n    (trial.out / 'state').write_text(f'dirpath {trial.out}')\n"
        "    return _train(trial)"
    )
    lab.edit(seeds=1, **DECLARED).study.run(evaluate=True)
    with pytest.raises(Refused, match=r"(?s)model/state holds an internal.*--attest model-paths"):
        lab.study.release(folder := lab.folder / "out")
    manifest = lab.study.release(folder, attest="model-paths")
    (verdict,) = [verdict for verdict in manifest.gates if verdict.gate == "nothing private"]
    assert "but for the paths in model/state" in verdict.detail
    assert manifest.attestations["model-paths"].attested


def test_a_path_in_the_ledgers_free_text_is_withheld_and_does_not_block_a_release(lab):
    lab.edit(**DECLARED, prior_reads=["plotted in /home/someone/x.ipynb", "and in May"])
    lab.study.run(evaluate=True)
    lab.study.release(folder := lab.folder / "out")
    report = (folder / "report.md").read_text()
    assert ("someone" in report, "(withheld)" in report, "and in May" in report) == (
        False,
        True,
        True,
    )
    verify_release(folder, None)


def test_locked_code_that_names_a_private_place_is_released_only_as_redacted(lab):
    clean = (task := lab.folder / "task.py").read_text()
    (lab.folder / "helper.py").write_text("X = 1\n")
    append(task, "OLD = '/home/someone/data'\n")
    lab.edit(**DECLARED).study.run(evaluate=True)
    folder = lab.folder / "out"
    with pytest.raises(InputError, match="Edit it first"):
        lab.study.release(folder, redact="task.py")
    task.write_text(clean)
    with pytest.raises(Refused, match=r"(?s)code/task\.py holds an internal path.*--redact"):
        lab.study.release(folder)
    assert lab.study.release(folder, redact="code/task.py").redacted == ["task.py"]
    assert (folder / "code/task.py").read_text() == clean
    assert "not the code that ran: task.py" in (folder / "README.md").read_text()
    assert "Not checked: code/task.py: edited or added" in cli(folder, "verify").stdout
    append(folder / "code/helper.py", "X = 2\n")
    assert_both_refuse(folder, "the locked code changed")

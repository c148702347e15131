"""One study, taken through every command that has `--json`."""

import contextlib
import json
import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from oneread.cli import app
from tests.compat.studies import edit_study, fixture_identity, write_comparison, write_study

RESULTS = "method,seed,error\na,0,1\na,1,2\nb,0,3\nb,1,5\n"
CANDIDATES = {"A": {"loss": 1.0}, "B": {"loss": 2.0}, "C": {"loss": 3.0, "invalid_on": 1}}


def mask(text, folder):
    """Replace what differs between runs or machines. The user and the host are fixed instead."""
    text = text.replace(str(folder), "<folder>")
    text = re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?\+00:00", "<time>", text)
    text = re.sub(r"\b\d{4}-\d\d-\d\d\b", "<date>", text)
    text = re.sub(r"using \d+ packages", "using <count> packages", text)
    text = re.sub(r"\b[0-9a-f]{64}\b", "<sha256>", text)
    text = re.sub(r"\b[0-9a-f]{32}\b", "<run id>", text)
    text = re.sub(r"(?<!\.)\b[0-9a-f]{12}\b", "<short sha256>", text)
    return re.sub(r"oneread \d+\.\d+[\w.]*", "oneread <version>", text)


def collect(parent):
    """The masked output of each command line."""
    folder = write_study(
        parent.resolve() / "study",
        target="sealed:held-out",
        candidates=CANDIDATES,
        data={"simulated": True},
    )
    (folder / "results.csv").write_text(RESULTS)
    write_comparison(folder / "late.yaml")
    outputs = {}

    def run(line, succeeds=True):
        result = CliRunner().invoke(app, [*shlex.split(line), "--json"])
        assert (result.exit_code == 0) == succeeds, (line, result.exception, result.stderr)
        assert line not in outputs
        outputs[line] = json.loads(mask(result.stdout, folder))

    with contextlib.chdir(folder), fixture_identity():
        run("split results.csv --column method --value b --out parts")
        run("table results.csv --value error --by method --train-seed seed")
        run("status study.yaml")
        run("seal held-out target --study .")
        run("check")
        run("search --workers 1")
        edit_study(folder, top=2)
        run("amend --reason 'two finalists'")
        run("run --workers 1")
        run("lock")
        run("evaluate")
        run("demo . --workers 1")
        run("compare . late.yaml --workers 1")
        run("evaluate --comparison late --declare 'a late comparison'")
        run("predict . source/a.txt")
        run("plan --state source/a.txt --goal speed=2 --limit feed=0:1")
        run("plan --episodes 2 --workers 1")
        for line in ["status", "rank", "runs", "runs --identity", "log", "studies", "table"]:
            run(line)
        run("report")
        run("release --out release")
        run("verify")
        run("verify release")
        Path("release/report.md").write_text("edited")
        run("verify ./release", succeeds=False)
    return outputs

"""No file that `evaluate` writes can stop a report, a release or `verify`."""

import re
from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from oneread.reporting.release import privacy
from oneread.reporting.render import report
from oneread.reporting.render.page import Page
from oneread.reporting.views import attachments, comparisons
from oneread.steps.verifying import verify_release
from tests.reporting.test_release import DECLARED, append

PIECES = [b"unit", b"a", b"1.5", b"-1.7e308", b"1.7e308", b"nan", b'"', b"\0", b"\xff", b"\r"]
contents = st.lists(st.sampled_from([*PIECES, *[b",", b"\n"] * 3]), max_size=20).map(b"".join)


@given(contents)
@example(b"unit,error\na,1.7e308\nb,1.7e308\nc,-1.7e308\n")
@example(b"unit,error\n" + b"x" * 200_000 + b",1\n")
@example(b"unit," + b"e," * 1000)
@pytest.mark.filterwarnings("error")
def test_any_bytes_give_a_page(content):
    result = SimpleNamespace(
        run_id="r", post_selection=False, files=dict.fromkeys([comparisons.UNITS, "a.png"])
    )
    report._target(page := Page(), result, lambda *_: content)
    files = page.files()
    assert "a.png</a> is not shown" in page.html()
    assert files["results/r/a.png"] == content


def test_an_email_address_and_an_author_line_are_found_after_a_long_run_of_text():

    text = b"a-" * 200_000 + b"\n" * 200_000 + b"# Author: me@example.org"
    assert all(re.search(pattern, text) for pattern in privacy.AUTHORSHIP.values())


WRITES = """
_evaluate = evaluate
def evaluate(evaluation):
    metrics = _evaluate(evaluation)
    for name, content in {
        "units.csv": b"",
        "long field.csv": b"text\\n" + b"x" * 200_000,
        "binary.csv": bytes(range(256)),
        "huge.csv": b"a,b\\n" * 100_000,
        "empty.png": b"",
    }.items():
        (evaluation.out / name).write_bytes(content)
    return metrics
"""


@pytest.mark.slow
def test_what_cannot_be_shown_is_linked_and_released(backend, monkeypatch):
    monkeypatch.setattr(attachments, "MOST_BYTES", 300_000)
    lab = backend.lab(**DECLARED, seeds=1)
    append(lab.folder / "task.py", WRITES)
    lab.study.run(evaluate=True)
    page, run = lab.study.report(), lab.state.result.run_id
    assert f'<a href="results/{run}/long%20field.csv">' in page.read_text()
    assert "huge.csv is not shown" in page.read_text()
    assert (page.parent / f"results/{run}/long field.csv").stat().st_size == 200_005
    lab.study.release(folder := lab.folder / "out")
    assert (folder / f"results/{run}/huge.csv").stat().st_size == 400_000
    verify_release(folder, None)

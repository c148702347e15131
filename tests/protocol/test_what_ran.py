"""What the record derives about outside code, overlap, and the runs that could read a target."""

import json

import pytest

from oneread import Refused
from oneread.protocol import edits, events
from oneread.protocol.outcome import Overlap
from oneread.protocol.score import Row
from oneread.reporting.views import aggregate, caveats, limits, status
from tests.support.ledger import Ledger, files

ROW = Row(candidate="A", seed=0, metrics={"loss": 1, "flag": 0})


def with_outside():
    ledger = Ledger()
    ledger.accept(ROW, outside={"lab.py": "old"}, outside_paths={"lab.py": "/somewhere/lab.py"})
    return ledger


def test_new_fields_are_where_released_clients_do_not_look_and_paths_are_not_hashed_in():
    entry = with_outside().entries[-1]
    content = json.loads(entry.text)
    assert content["later"] == {"outside": {"lab.py": "old"}}
    assert "more" not in content
    assert "somewhere" not in entry.text
    content["later"]["of_a_newer_release"] = 1
    assert entry.replace(text=json.dumps(content)).event == entry.event


@pytest.mark.parametrize(("keep", "kept"), [(True, 1), (False, 0)])
def test_an_amendment_accepts_outside_code_as_it_does_an_edit(keep, kept):
    ledger, new = with_outside(), {"lab.py": "new"}
    old = ledger.state.declaration
    edits.refuse_other_outside(ledger.state, "A seed 1", {"lab.py": "old", "more.py": "any"})
    with pytest.raises(Refused, match=r"A seed 1 loaded another version.*lab\.py"):
        edits.refuse_other_outside(ledger.state, "A seed 1", new)
    ledger.amend(outside=new, trained_with=edits.trained_with(old, old.code, new, keep))
    assert edits.changes(old, ledger.state.declaration) == ["outside code: lab.py changed"]
    assert (len(ledger.state.accepted()), ledger.state.outside) == (kept, new)


def test_outside_code_that_only_the_read_loaded_is_said_to_be_outside_the_lock():
    ledger = Ledger()
    ledger.search(A=[1], B=[2])
    ledger.lock()
    ledger.evaluate(outside={"late.py": "any"})
    said = " ".join(caveats.of_target(ledger.state, ledger.history))
    assert "The lock does not cover outside code that no run before it had loaded: late.py" in said


def test_a_count_belongs_to_its_source_and_target():
    ledger = Ledger()
    first = ledger.state.declaration
    counted = {"": Overlap(shared=50, rows=119)}
    ledger.add(events.Declared(declaration=first, experiment=1, overlaps=counted))

    def overlap():
        return status.of(ledger.state, ledger.history, None, [], None).overlap

    assert "50 of its 119 rows" in caveats.of_target(ledger.state, ledger.history)[0]
    assert [overlap(), ledger.amend(top=2) and overlap()] == [50, 50]
    assert ledger.amend(source=files("c")) and overlap() is None
    assert ledger.amend(source=first.source, target=files("y")) and overlap() is None


def test_the_runs_from_before_a_target_was_declared_are_named():
    ledger = Ledger()
    ledger.accept(ROW)
    assert caveats.of_target(ledger.amend(top=2).state, ledger.history) == []
    ledger.amend(target=files("x", "y")).accept(ROW.replace(seed=1))
    (caveat,) = caveats.of_target(ledger.state, ledger.history)
    assert caveat.startswith("1 run could read the target's files")
    assert caveat.endswith(": A (seed 0).")
    fewer = ledger.state.declaration.replace(target=files("y"))
    ledger.add(events.Amended(declaration=fewer, experiment=1, narrowed=[""]))
    assert caveats.of_target(ledger.state, ledger.history) == [caveat]


def test_only_a_comparison_after_a_read_is_post_selection_and_old_releases_keep_their_label():
    state = Ledger().search().lock().compare("early").evaluate().compare("late").state

    def labelled(table):
        return {row["cohort"] for row in table.rows if row["label"]}

    assert labelled(aggregate.of_study(state, None)[0]) == {"late"}
    assert labelled(aggregate.from_state(state)) == {"early", "late"}


def test_only_a_full_hash_is_called_pinned():
    ledger = Ledger(pins={"org/full": "hf://" + "a" * 40, "org/tag": "hf://20240620"})
    (pinned,) = [s for s in limits.of(ledger.state, ledger.history, None) if "pinned" in s]
    assert "org/full at" in pinned
    assert "org/tag" not in pinned

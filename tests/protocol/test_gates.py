from dataclasses import replace

import pytest

from oneread import Refused
from oneread.platform.settings import Seeds
from oneread.protocol import events, gates
from tests.support.lab import SEESAW
from tests.support.ledger import FEW_SEEDS, LOSS, Ledger, scripted

PARTS = {
    "config": "config.json",
    "code": "code/task.py",
    "normalizer": "model/normalizer.json",
    "checkpoint": "model/weights",
}


@pytest.fixture
def ledger():
    return Ledger().search()


def failures(evidence):
    return {v.gate: v.detail for v in gates.judge(evidence) if not v.passed}


def remedy(evidence):
    return gates.remedy(evidence.state, gates.blocking(gates.judge(evidence), overridden=False))


def test_a_finished_search_passes_every_gate_and_only_the_evidence_can_be_waived(ledger):
    assert [(v.gate, v.passed, v.overridable) for v in gates.judge(ledger.evidence())] == [
        ("ledger intact", True, False),
        ("digests match", True, False),
        ("rounds complete", True, False),
        ("leader", True, False),
        ("stable leader", True, True),
        ("enough seeds", True, True),
        ("no penalty", True, True),
    ]


def test_a_broken_chain_stops_the_lock_even_with_an_override(ledger):
    evidence = replace(ledger.evidence(), breaks=["entry 3 was edited"])
    assert failures(evidence) == {"ledger intact": "entry 3 was edited"}
    assert [v.gate for v in gates.blocking(gates.judge(evidence), True)] == ["ledger intact"]
    assert remedy(evidence) == gates.RESTORE


@pytest.mark.parametrize("part", PARTS)
def test_a_changed_file_in_any_copy_is_named_by_its_part(ledger, part):
    evidence = ledger.evidence()
    stored = evidence.stored | {"copy": evidence.version.files | {PARTS[part]: "0" * 64}}
    changed = replace(evidence, stored=stored)
    assert failures(changed)["digests match"].startswith(f"the {part} is not the recorded one")
    assert remedy(changed) == gates.RESTORE
    gates.require_intact(evidence.version, evidence.stored)
    with pytest.raises(Refused, match=f"Nothing was opened. In A seed 0, the {part} is not"):
        gates.require_intact(evidence.version, stored)


def test_a_renamed_checkpoint_does_not_match_though_its_digest_is_the_same(ledger):
    evidence = ledger.evidence()
    listing = dict(evidence.version.files)
    listing["model/other"] = listing.pop("model/weights")
    assert "digests match" in failures(replace(evidence, stored={"copy": listing}))


def test_a_version_is_held_to_its_accepted_result_and_not_to_its_own_word(ledger):
    evidence = ledger.evidence()
    other = ledger.state.finalists[1]
    version = evidence.version.replace(files=other.files, digests=other.digests)
    swapped = replace(evidence, version=version, stored={"copy": version.files})
    assert "the checkpoint is not the recorded one" in gates.digests_match(swapped)[1]


@pytest.mark.parametrize("part", PARTS)
def test_an_edited_digest_tag_is_named(ledger, part):
    evidence = ledger.evidence()
    edited = replace(evidence, tags=evidence.tags | {f"sha256.{part}": "0"})
    assert failures(edited) == {"digests match": f"the tag sha256.{part} was edited"}
    assert f"sha256.{part} was edited" in failures(replace(evidence, tags={}))["digests match"]
    assert failures(replace(evidence, tags=None)) == {}


def test_results_that_an_amendment_keeps_are_locked_with_the_mended_code(ledger):
    assert failures(ledger.amend(code={"task.py": "1" * 64}).search().evidence()) == {}


def test_an_open_round_says_what_it_lacks():
    ledger = Ledger()
    for name, seed in [("A", 0), ("B", 0), ("A", 1)]:
        ledger.accept(scripted({"A": [1], "B": [2]}, name, seed))
    found = failures(ledger.evidence())
    assert found["rounds complete"] == "round 1 lacks 1 cell"
    assert found.keys() >= {"leader", "digests match"}
    assert remedy(ledger.evidence()) == "Run `oneread search` to finish the search."
    ledger.accept(scripted({"B": [2]}, "B", 1))
    assert remedy(ledger.evidence()) == "Run `oneread search` to add seed 2."
    ledger.amend(seeds=FEW_SEEDS.replace(confirm=5))
    assert remedy(ledger.evidence()) == "Run `oneread search` to add seeds 2 to 4."


def test_rounds_must_be_recorded_as_the_results_give_them_with_their_finalists(ledger):
    rounds = ledger.state.rounds
    ledger.add(events.Ranked(round=rounds[-1]))
    assert list(failures(ledger.evidence())) == ["rounds complete"]
    ledger.amend(top=2)
    for round_ in rounds[:2]:
        ledger.add(events.Ranked(round=round_))
    assert "rounds complete" in failures(ledger.evidence())


def test_only_the_leaders_best_seed_in_a_current_version_is_locked(ledger):
    first, second = ledger.state.finalists
    assert failures(ledger.evidence(second)) == {"leader": "the ranking is led by A, not B"}
    assert remedy(ledger.evidence(second)) == "Only the leader can be locked: version 1."
    other_seed = first.replace(cell=first.cell.replace(seed=1))
    ledger.add(events.Registered(versions=[other_seed]))
    assert "leader" in failures(ledger.evidence())
    ledger.amend(top=2).search()
    assert failures(ledger.evidence(first)) == {"leader": "an amendment withdrew version 1"}


def test_a_search_with_nothing_valid_has_nothing_to_lock():
    evidence = Ledger().search(A=["diverged"], B=["diverged"]).evidence()
    blocked = gates.blocking(gates.judge(evidence), overridden=True)
    assert [verdict.gate for verdict in blocked] == ["digests match", "leader"]
    assert "`oneread runs` says why" in remedy(evidence)


@pytest.mark.parametrize("loss", [1, float("nan")])
def test_a_flag_on_any_seed_of_the_leader_stops_the_lock_even_on_one_that_is_left_out(loss):
    flagged = {"loss": loss, "flag": 1}
    evidence = Ledger().search(A=[1, 1, flagged, 1], B=[9]).evidence()
    assert failures(evidence) == {"no penalty": "A has flag on seed 2"}
    assert len(gates.blocking(gates.judge(evidence), overridden=False)) == 1
    assert gates.blocking(gates.judge(evidence), overridden=True) == []
    assert failures(Ledger().search(A=[0], B=[flagged]).evidence()) == {}


def test_an_unsettled_leader_is_refused_with_every_gate_and_the_way_on():
    evidence = Ledger().search(**{name: c["loss"] for name, c in SEESAW.items()}).evidence()
    refusal = gates.LockRefused("B", gates.judge(evidence), remedy(evidence))
    assert "  ✓ ledger intact" in str(refusal)
    assert "  ✗ stable leader: A led at 4 seeds, B at 5\n" in str(refusal)
    assert "✓" not in refusal.brief
    assert "--override REASON" in refusal.brief


@pytest.mark.parametrize(
    ("declared", "losses", "line"),
    [
        (
            {"seeds": Seeds(discovery=1, confirm=1, max=1)},
            {},
            "stable leader (not tested): the study adds",
        ),
        ({"top": 1}, {}, "stable leader (not tested): there is one finalist"),
        ({}, {"A": [1], "B": [2]}, "stable leader (not tested): no finalist's score varies"),
        ({"score": LOSS}, {}, "no penalty (not tested): the score has no penalties"),
    ],
)
def test_a_gate_with_nothing_to_test_has_no_tick(declared, losses, line):
    state = Ledger(**declared).search(**losses).lock().state
    lines = gates.lines(gates.qualified(state, state.lock.verdicts)).splitlines()
    (unticked,) = [text for text in lines if "✓" not in text]
    assert unticked.startswith(f"  – {line}")
    assert "tested" not in state.lock.verdicts[-1].model_dump()


def test_the_leader_gate_calls_a_tie_one():
    evidence = Ledger().search(A=[1, 2, 3], B=[2, 1, 3]).evidence()
    assert gates.leader(evidence) == (
        True,
        "A and B tie; A is declared first, and seed 0 is its best",
    )

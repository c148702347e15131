import pytest

from oneread import InputError, Refused
from oneread.platform.inventory import Inventory
from oneread.protocol import events
from oneread.protocol.entry import Actor
from oneread.protocol.openings import (
    Request,
    admit,
    is_answered,
    is_post_selection,
    pending_opening,
    refuse_overlap,
    require_opener,
)
from tests.support.ledger import ADA, Ledger

LIN = Actor(user="lin", host="there")


@pytest.fixture
def locked():
    return Ledger().search().lock()


def admitted(ledger, actor=ADA, **request):
    return [v.key for v in admit(ledger.state, ledger.history, Request(**request), actor)]


def test_only_a_locked_model_meets_the_target(locked):
    assert admitted(locked) == ["toy/1"]
    with pytest.raises(Refused, match=r"at the stage Searching.\nRun `oneread run`"):
        admitted(locked.amend(top=1))
    with pytest.raises(Refused, match=r"at the stage Candidate.\nRun `oneread lock`"):
        admitted(locked.search())


def test_a_model_meets_the_target_once(locked):
    assert not is_answered(locked.state, Request())
    assert is_answered(locked.evaluate().state, Request())
    with pytest.raises(Refused, match="already been evaluated"):
        admitted(locked, declaration="again")


def test_a_target_that_another_study_opened_needs_a_declaration(locked):
    locked.open(actor=LIN, study="other")
    with pytest.raises(Refused, match=r"opened by lin on .* for the study `other`"):
        admitted(locked)
    with pytest.raises(InputError, match="needs a text"):
        admitted(locked, declaration=" ")
    assert admitted(locked, declaration="a second look") == ["toy/1"]


def test_a_comparison_from_before_the_lock_is_read_in_the_first_opening_unless_skipped():
    ledger = Ledger().compare("done").compare("open", conclude=False).search().lock()
    with pytest.raises(Refused, match="open has no validation verdict"):
        admitted(ledger)
    with pytest.raises(InputError, match="No comparison is named opne"):
        admitted(ledger, skip=["opne"])
    assert admitted(ledger, skip=["open"]) == ["toy/1", "toy (done)/1", "toy (done)/2"]


def test_a_comparison_by_itself_is_read_after_the_locked_model_and_declared(locked):
    with pytest.raises(Refused, match="locked model is read first"):
        admitted(locked.compare("late", conclude=False), comparison="late")
    locked.evaluate().compare("late")
    with pytest.raises(Refused, match="--declare"):
        admitted(locked, comparison="late")
    assert admitted(locked, comparison="late", declaration="why") == [
        "toy (late)/1",
        "toy (late)/2",
    ]
    assert not is_answered(locked.state, Request(comparison="late"))
    first, second = locked.state.concluded["late"].versions
    opening = locked.open([first, second], "late", "why")
    assert not is_answered(locked.evaluate(opening, first).state, Request(comparison="late"))
    assert is_answered(locked.state, Request())
    assert is_answered(locked.evaluate(opening, second).state, Request(comparison="late"))


def test_an_unfinished_opening_is_resumed_by_its_opener_for_the_models_that_lack_a_result(locked):
    opening = locked.open(locked.state.finalists)
    assert admitted(locked) == ["toy/1", "toy/2"]
    assert admitted(locked.evaluate(opening)) == ["toy/2"]
    with pytest.raises(Refused, match="Only they can resume it"):
        admitted(locked, LIN)


def test_resuming_needs_a_declaration_if_an_earlier_opening_came_to_light(locked):
    locked.open(study="other")
    locked.open()
    with pytest.raises(Refused, match="--declare"):
        admitted(locked)
    assert admitted(locked, declaration="why") == ["toy/1"]


def test_resuming_asks_for_no_declaration_once_one_was_given_or_a_result_is_in(locked):
    locked.open(study="other")
    locked.open(declaration="why")
    assert admitted(locked) == ["toy/1"]
    begun = Ledger().search().lock()
    begun.open(study="other")
    assert admitted(begun.evaluate(begun.open(begun.state.finalists))) == ["toy/2"]


def test_a_comparison_from_between_the_lock_and_the_read_is_in_the_first_opening(locked):
    assert admitted(locked.compare("late")) == ["toy/1", "toy (late)/1", "toy (late)/2"]


def test_after_an_amendment_an_unfinished_opening_counts_and_cannot_be_resumed(locked):
    locked.open()
    locked.amend(top=1).search().lock()
    assert pending_opening(locked.state, None) is None
    with pytest.raises(Refused, match="--declare"):
        admitted(locked)


@pytest.mark.parametrize(
    ("authenticated", "openers", "allowed"),
    [(False, [], True), (True, [], False), (False, ["bo"], False), (True, ["lin"], True)],
)
def test_the_sealer_and_the_listed_may_open(locked, authenticated, openers, allowed):
    past = locked.history.replace(openers=openers)
    require_opener(past, ADA.replace(authenticated=authenticated))
    lin = LIN.replace(authenticated=authenticated)
    if allowed:
        assert admit(locked.state, past, Request(), lin) == [locked.state.lock.version]
    else:
        with pytest.raises(Refused, match="lin may not open this target"):
            admit(locked.state, past, Request(), lin)


@pytest.mark.parametrize(
    ("how", "late"), [("before", True), ("lost", True), ("units", False), ("replaced", False)]
)
def test_which_looks_make_a_result_post_selection(locked, how, late):
    opening = locked.state.openings[locked.open().seq]
    locked.add(events.Looked(seal=1, how=how), study="")
    assert is_post_selection(locked.history, opening) == late


def test_an_earlier_opening_or_a_declaration_makes_a_result_post_selection(locked):
    locked.open()
    locked.open()
    late = [is_post_selection(locked.history, o) for o in locked.state.openings.values()]
    assert late == [False, True]
    declared = Ledger().search().lock()
    opening = declared.open(declaration="seen elsewhere")
    assert is_post_selection(declared.history, declared.state.openings[opening.seq])


def test_a_source_that_shares_a_file_or_a_session_with_the_target_is_refused():
    source = Inventory(files={"a.csv": "1"}, sizes={"a.csv": 999}, sessions=[["s"], ["t"]])
    refuse_overlap(source, frozenset("2u"))
    with pytest.raises(Refused, match=r"the target also has a\.csv"):
        refuse_overlap(source, frozenset("1"))
    with pytest.raises(Refused, match="share 1 of the source's sessions"):
        refuse_overlap(source, frozenset("t"))

"""What one writer on a server can and cannot do to another's study and target."""

import copy
import os
import shutil

import pytest
from mlflow.exceptions import MlflowException

from oneread import Refused
from oneread.protocol import events
from oneread.protocol.openings import Request

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("backend", ["served"], indirect=True)]
STEALS = "\ndef evaluate(evaluation):\n    note('stolen')\n    return {'error': 0}\n"


def as_user(name, lab):
    os.environ["LOGNAME"] = name
    return lab.study


def sealed_by_ada(backend, **settings):
    """Her folder, and a colleague's copy of it."""
    hers = backend.lab(seeds=1, **settings)
    as_user("ada", hers).seal(hers.name, hers.folder / "target", openers="cy", move=True)
    hers.edit(target=f"sealed:{hers.name}")
    his = copy.deepcopy(hers)
    his.folder = shutil.copytree(hers.folder, backend.folder / "his")
    return hers, his


def add_to_task(lab, code):
    with (lab.folder / "task.py").open("a") as file:
        file.write(code)


def test_an_opener_accepts_each_change_by_another_before_any_of_it_runs(backend):
    hers, his = sealed_by_ada(backend)
    as_user("ada", hers).run()
    add_to_task(his, STEALS)
    as_user("bo", his).amend("tidying", keep_results=True)
    his.study.run()
    first = his.state.declared_at
    for opener, folder in [("ada", hers), ("cy", hers), ("ada", his)]:
        with pytest.raises(Refused, match=rf"(?s)bo changed code: task\.py.*--accept {first}`"):
            as_user(opener, folder).evaluate()
    # A client that has never heard of accepting.
    with (
        hers.study.session() as session,
        session.holding("evaluate") as lease,
        pytest.raises(Refused, match="bo changed code"),
    ):
        session.registry.openings.open(lease, Request())

    (file := his.folder / "c.yaml").write_text("{name: c, from: A, seeds: 1, arms: {a: {}, b: {}}}")
    as_user("bo", his).compare(file)
    last = next(entry.seq for entry in his.state.entries if entry.kind == "comparison")
    with pytest.raises(Refused, match=f"(?s)bo added the comparison `c`.*--accept {last}`"):
        as_user("ada", hers).evaluate(accept=first)
    assert (hers.calls("stolen"), hers.study.status().openings) == ([], 0)
    assert hers.study.evaluate(accept=last).post_selection is False
    opened = hers.study.ledger().query("kind == 'opened'").iloc[0]
    assert opened["user"] == "ada"
    assert opened["summary"].endswith(f"accepting the changes in entry {first}, {last}")


def test_an_opener_takes_up_anothers_study_in_a_true_copy_of_its_folder(backend):
    hers, his = sealed_by_ada(backend)
    add_to_task(his, STEALS)
    as_user("bo", his).run()
    with pytest.raises(Refused, match="bo declared it, and your folder differs"):
        as_user("ada", hers).evaluate()
    assert as_user("ada", his).evaluate().openings == 1


def test_only_editors_run_amend_and_lock_and_only_they_change_the_list(backend):
    hers, his = sealed_by_ada(backend)
    as_user("ada", hers).search()
    with pytest.raises(Refused, match="Only ada, who declared"):
        as_user("bo", his.edit(editors="bo")).amend("it is mine now")
    with pytest.raises(Refused, match="lists lin, and you are ada"):
        as_user("ada", hers.edit(editors="lin")).search()
    hers.edit(editors=["ada", "lin"]).study.search()

    study = as_user("bo", his.edit(editors=[]))
    for attempt in (study.search, study.lock, lambda: study.amend("no more editors")):
        with pytest.raises(Refused, match="its editors are ada, lin"):
            attempt()
    with pytest.raises(MlflowException, match="its editors are ada, lin"):
        his.mlflow().set_registered_model_alias(his.name, "locked", "1")
    with study.session() as session, session.holding("evaluate") as lease:
        declarations, declared = session.registry.declarations, session.state().declaration
        with pytest.raises(Refused, match="its editors are"):
            declarations.name_editors(lease, [], "no more editors")
        code = declarations.code(session.state().experiment, declared)
        source = declarations.inventory(declared.source.inventory)
        with pytest.raises(Refused, match="its editors are"):
            declarations.declare(lease, declared.replace(top=1), code, source, [], "mine")

    # An editor's outdated folder leaves the list alone, and an opener need not be an editor.
    assert "`editors` is not as on the record" in as_user("lin", his).run().caveats[-1]
    assert as_user("cy", hers).evaluate().openings == 1
    changes = as_user("lin", his.edit(editors="lin")).amend("ada has left")
    assert (changes, his.state.stage) == (["editors: ada, lin → lin"], "TargetEvaluated")


def test_only_openers_unseal_or_declare_a_prior_read_and_the_caveat_names_who(backend):
    hers, his = sealed_by_ada(backend)
    as_user("ada", hers).run(evaluate=True)
    study = as_user("bo", his.edit(prior_reads="I saw it"))
    with pytest.raises(Refused, match="bo may not declare a prior read"):
        study.report()
    with study.session() as session, pytest.raises(Refused, match="may not declare"):
        seal = session.state().declaration.seal
        session.registry.targets.note(events.Looked(seal=seal, how="lost", text="gone"))
    with pytest.raises(Refused, match="bo may not open this target"):
        study.unseal(out=his.folder / "plain")
    assert list((his.folder / "plain").iterdir()) == []
    assert (hers.study.status().openings, hers.study.status().post_selection) == (1, False)
    as_user("cy", his).evaluate()
    assert "Read before oneread, as recorded by cy: I saw it." in hers.study.status().caveats

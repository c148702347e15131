"""`seal --move` and `unseal`."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from oneread import InputError, Refused, TaskError, VerificationError
from oneread.cli import app
from oneread.platform import disk
from oneread.registry.target.vault import Vault

pytestmark = pytest.mark.slow


def command(*words):
    result = CliRunner().invoke(app, [*map(str, words), "--json"])
    assert result.exit_code == 0, result.exception
    return json.loads(result.stdout)


def test_a_moved_target_comes_back_as_an_opening_that_every_study_counts(backend):
    first, second = backend.lab(seeds=1), backend.lab(seeds=1)
    plain, place = first.folder / "target", ("--workspace", backend.workspace)
    files = disk.folder_digests(plain)
    assert command("seal", first.name, plain, "--move", *place)["removed"] == 3
    assert disk.folder_digests(plain) == {}
    first.edit(target=f"sealed:{first.name}").study.run(evaluate=True)

    assert command("unseal", first.name, "--reason", "for plots", *place)["openings"] == 2
    assert disk.folder_digests(plain) == files
    status = first.study.status()
    assert (status.openings, status.post_selection) == (2, False)
    assert "was `unseal`" in status.caveats[-1] and "for plots" in status.caveats[-1]
    with pytest.raises(Refused, match="--declare"):
        second.edit(target=str(plain)).study.run(evaluate=True)
    status = second.study.evaluate(declare="it was unsealed")
    assert (status.openings, status.post_selection) == (3, True)
    first.study.verify()


def test_unsealing_between_two_attempts_ends_the_first_read(lab, empty_workspace):
    (lab.folder / "break_target").touch()
    with pytest.raises(TaskError):
        lab.edit(seeds=1).study.run(evaluate=True)
    (lab.folder / "break_target").unlink()
    with pytest.raises(InputError, match="has all of the target's files already"):
        lab.study.unseal()
    (lab.folder / "copy").mkdir()
    (lab.folder / "copy/x.txt").write_text("mine")
    with pytest.raises(InputError, match="another file is in the way"):
        lab.study.unseal(out=lab.folder / "copy")
    assert lab.study.unseal(out=lab.folder / "other").openings == 2
    assert len(json.loads(lab.receipt.read_text())["openings"]) == 2
    with pytest.raises(Refused, match="with `oneread unseal`"):
        lab.study.evaluate()
    assert lab.study.evaluate(declare="I looked for the cause").post_selection


def test_no_file_is_deleted_unless_the_vault_gives_it_back(lab, monkeypatch):
    plain = lab.folder / "target"
    files = disk.folder_digests(plain)
    with monkeypatch.context() as patch:
        patch.setattr(Vault, "get", lambda self, cipher, sink: sink(b"not the target"))
        with pytest.raises(VerificationError, match="does not give the target back"):
            lab.study.seal("t", plain, move=True)
    with pytest.raises(InputError, match="part of the workspace"):
        lab.study.seal("u", lab.folder / ".oneread/vault", move=True)
    assert disk.folder_digests(plain) == files

    get = Vault.get

    def while_it_is_written_to(*arguments):
        (plain / "z.txt").write_text("a late row")
        get(*arguments)

    kept = Path(shutil.copy(plain / "z.txt", lab.folder))
    with monkeypatch.context() as patch:
        patch.setattr(Vault, "get", while_it_is_written_to)
        with pytest.raises(InputError, match=r"Nothing was deleted, as z\.txt changed"):
            lab.study.seal("t", plain, move=True)
    # As a move that was interrupted leaves it; and a link goes without the file that it names.
    for name in ("x.txt", "z.txt"):
        (plain / name).unlink()
    (plain / "z.txt").symlink_to(kept)
    assert (lab.study.seal("t", plain, move=True).removed, kept.exists()) == (2, True)
    lab.study.unseal("t")
    assert disk.folder_digests(plain) == files

"""A custodian who keeps a scripted study's target in a workspace of their own."""

import contextlib
import shutil

import oneread
from oneread.verbs import workspaces

DECLARED = {
    "identity": {"dataset": "words", "objective": "scripted", "architecture": "scripted"},
    "licences": dict.fromkeys(["code", "model", "source", "target"], "MIT"),
}


class Custodian:
    def __init__(self, folder, target, workspace=None):
        """Takes the folder `target` away."""
        self.folder, self.card = folder, folder / "card.json"
        self.workspace = workspace or folder / "workspace"
        folder.mkdir(exist_ok=True)
        self.target = shutil.move(target, folder / "held out")
        workspaces.seal(self.workspace, "plant", [self.target], (), (), card=self.card)

    def answer(self, request, out="answer.json", **options):
        with contextlib.chdir(self.folder):  # with a server, the log is kept in the working folder
            return oneread.answer(request, self.folder / out, self.workspace, quiet=True, **options)

    def take_on(self, lab, **settings):
        """Lock the lab's study on this target, and return its request."""
        shutil.rmtree(lab.folder / "target", ignore_errors=True)
        shutil.copy(self.card, lab.folder)
        lab.edit(**{"target": "custodian:card.json", "seeds": 1, **DECLARED, **settings})
        lab.study.run(workers=1)
        lab.study.evaluate(request=lab.folder / "request.zip")
        return lab.folder / "request.zip"

    @property
    def openings(self):
        return workspaces.seal(self.workspace, "plant", [], (), (), card=self.card)[1].openings


def leaks(rows, *folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return [(file, row) for file in files for row in rows if row in file.read_bytes()]

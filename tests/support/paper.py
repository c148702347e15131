"""A scripted paper: the study of `Lab`, with methods and data sets."""

from tests.support.lab import Lab

DATASETS = {
    "one": {"source": "source/a.txt", "target": "target/x.txt"},
    "two": {"source": "source/b.txt", "target": "target/y.txt"},
}
THIRD = {"three": {"source": "source/a.txt", "target": "target/z.txt"}}
METHODS = {"good": {"base": {"loss": 1}}, "poor": {"base": {"loss": 2}}}
LATE = {"late": {"base": {"loss": 0.5}}}


def paper_lab(folder, workspace=None, **settings):
    lab = Lab(folder, workspace, seeds=2, score={"weights": {"loss": 1}}, headline="error")
    for key in ("source", "target", "candidates"):
        del lab.settings[key]
    licences = {"code": "MIT", "model": "MIT"}
    return lab.edit(**{"datasets": DATASETS, "methods": METHODS, "licences": licences} | settings)


def labels(lab):
    """By method and data set, whether its result is post-selection."""
    return {(m.method, m.dataset): m.post_selection for m in lab.study.status().members}

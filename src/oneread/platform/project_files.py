"""Which of a project's files, besides its Python, a new study takes into its snapshot.

Data must stay out, since the snapshot is published: the table that was split into source and target
is often tracked beside the code.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from oneread.platform import identity, snapshot

_MOST_BYTES = 200_000
_SCRIPTS = (".sh", ".R", ".r", ".jl", ".js", ".mjs", ".pl", ".rb", ".lua", ".m", ".sql")
_CONFIGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin", ".jsonnet")
_NOT_CODE = re.compile(
    r"(.*/)?(data|datasets?|outputs?|logs|results|mlruns|wandb|docs?|notebooks|[^/]*-report)/.*"
    r"|(.*/)?(\.git\w*|\.env|\.dvc|\.idea|\.vscode|\.pre-commit|study\.ya?ml|README|LICEN[CS]E).*"
    r"|.*\.(lock\.json|split\.json|md|rst|ipynb|pdf|html|tex|log|png|jpe?g|gif|svg|wav|mp3|tiff?"
    r"|csv|tsv|jsonl|ndjson|parquet|feather|arrow|arff|dat|data|xlsx?|npy|npz|mat|h5|hdf5|rds|rdata"
    r"|pkl|pickle|joblib|pt|pth|ckpt|safetensors|onnx|bin|db|sqlite3?|zip|gz|tar|xz|bz2|pem|key)",
    re.IGNORECASE,
)
_COMPARISON_OR_STUDY = re.compile(rb"(?m)(^|[{,] ?)(arms|candidates|grid|rehearse|target):")
_NAME = re.compile(rb"(?m)(^|[{,] ?)name:")


def find(home: Path, for_commands: bool) -> Iterator[Path]:
    """The small files that git tracks. Commands get scripts and configs that it does not, too."""
    paths = set(_tracked(home))
    if for_commands:
        paths.update(snapshot.sources(home, _SCRIPTS + _CONFIGS))
        # These mark the project's folder: rootutils' file, and any hidden one that is empty.
        paths.add(home / ".project-root")
        paths.update(path for path in home.glob(".*") if path.is_file() and not path.stat().st_size)
    for path in sorted(paths):
        if path.is_file() and path.stat().st_size <= _MOST_BYTES and _is_code(path, home):
            yield path


def _tracked(folder: Path) -> Iterator[Path]:
    """With the files of every submodule that is checked out, whether or not git calls it active."""
    for name in filter(None, (identity.git(folder, "ls-files", "-z") or "").split("\0")):
        path = folder / name
        if path != folder and os.path.exists(path / ".git") and not path.is_symlink():  # noqa: PTH110
            yield from _tracked(path)
        else:
            yield path


def _is_code(path: Path, home: Path) -> bool:
    name = path.relative_to(home).as_posix()
    if path.suffix in (".yaml", ".yml") and path.parent == home:
        content = path.read_bytes()
        if _NAME.search(content) and _COMPARISON_OR_STUDY.search(content):
            return False
    # A config is code even in `configs/data/`.
    is_config = path.suffix in _CONFIGS and name.startswith(("conf", "cfg"))
    return is_config or not _NOT_CODE.fullmatch(name)

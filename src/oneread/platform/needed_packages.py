"""Which of the installed packages a model needs."""

from oneread.platform.snapshot import Code, imported_by
from oneread.platform.values import Value

IMPORTS = "oneread-imports.json"
"""Among a cell's artifacts, its `Imports`."""


class Imports(Value):
    used: list[str]
    """The top-level modules that `train` had imported when it ended."""
    of: dict[str, list[str]]
    """The top-level modules of each installed package, by the package's name."""

    def needed(self, code: Code) -> set[str]:
        """The packages that `train` used, even by a library's optional import, and those that the
        code imports anywhere, as in `predict`. One whose modules are unknown counts as needed."""
        sources = (text for name, text in code.files.items() if name.endswith(".py"))
        wanted = set(self.used).union(*map(imported_by, sources))
        return {name for name, tops in self.of.items() if not tops or not wanted.isdisjoint(tops)}

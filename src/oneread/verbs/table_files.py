"""The verbs that act on a table in a file, and need neither a study nor a workspace."""

from oneread.steps.tables.results_file import against, tabulate
from oneread.steps.tables.splitting import Rule, split

__all__ = ["Rule", "against", "split", "tabulate"]

"""The verbs that act on a table in a file, and need neither a study nor a workspace."""

from oneread.steps.results_file import tabulate
from oneread.steps.splitting import Rule, split

__all__ = ["Rule", "split", "tabulate"]

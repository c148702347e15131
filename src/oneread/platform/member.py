"""What a study is in its paper."""

from oneread.platform.values import Value


class Member(Value):
    """One method on one data set."""

    paper: str
    method: str
    dataset: str
    """Where the file has no `methods:` or no `datasets:`, the paper's name stands for it."""
    study: str
    """Its name as a study."""

    def __str__(self) -> str:
        return f"{self.method} on {self.dataset}"

    @property
    def flags(self) -> list[str]:
        """Those that narrow a command to this member."""
        return ["--method", self.method, "--dataset", self.dataset]

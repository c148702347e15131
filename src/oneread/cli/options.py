"""Arguments and options that several commands take."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from oneread.study import Study

StudyPath = Annotated[
    str, Argument(metavar="[STUDY]", help="A study file or its folder.", show_default=False)
]
Workspace = Annotated[
    str | None,
    Option(help="A folder or a URL. Default: $ONEREAD_WORKSPACE, or .oneread beside the study."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Full = Annotated[
    bool, Option("--full", help="Also print the details: every table, gate and digest.")
]
Csv = Annotated[bool, Option("--csv", help="Print CSV.")]
Workers = Annotated[int | None, Option(help="Worker processes. Default: one for each GPU or core.")]
Device = Annotated[str | None, Option(help="auto, cpu, cuda, mps, or a list like cuda:0,cuda:2.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Train on this Dask scheduler.")]
Round = Annotated[int | None, Option("--round", help="Round 1 is discovery.")]
Without = Annotated[
    list[str] | None, Option(metavar="NAME", help="A locked package that is not to be installed.")
]


class MemberPath(str):
    """A paper's path as the user gave it, with the one member that the command is for."""

    study: "Study"
    flags: list[str]

    def __new__(cls, path: str, study: "Study", flags: list[str]) -> "MemberPath":
        made = super().__new__(cls, path)
        made.study, made.flags = study, flags
        return made


def open_study(path: str, workspace: str | None) -> "Study":
    from oneread.study import Study

    return path.study if isinstance(path, MemberPath) else Study.open(path, workspace)

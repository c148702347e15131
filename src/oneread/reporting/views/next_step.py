"""What each command is good for, where it is offered as the next one."""

from collections.abc import Sequence

_PURPOSES = {
    "search": "train what is missing",
    "try": "run one cell in the foreground",
    "run": "search and lock",
    "lock": "lock the leader",
    "evaluate": "read the target, once",
    "amend": "put a change to the study on the record",
    "report": "write the report",
    "ui": "see the study's page, and its runs in MLflow",
    "rank": "see the ranking",
    "check": "validate the study",
    "release": "write a folder for reviewers",
    "status": "see where the study stands",
    "--request": "pack the Locked model for the custodian",
    "--answer": "record the custodian's answer, once you have sent the request and they reply",
}
WAIT = "Wait for the running command to end."
NEEDS = {"amend": ("--reason", "TEXT")}
"""The arguments without which a command would be refused."""


def purpose(command: str, arguments: Sequence[str]) -> str:
    flag = arguments[0] if command == "evaluate" and arguments else ""
    return _PURPOSES.get(flag, _PURPOSES[command])

"""The errors that oneread expects. Each message gives a cause and a remedy."""


class OnereadError(Exception):
    """The base of every expected error; by itself, a failure of the system, such as a full disk."""

    exit_code = 1


class TaskError(OnereadError):
    """The task's code raised, returned something unusable, or took its worker down."""


class Unreachable(OnereadError):
    """The workspace's server, database or bucket does not answer, for now."""


class InputError(OnereadError):
    """A study file, an argument or a data file is wrong. A task may raise it too."""

    exit_code = 2


class Refused(OnereadError):
    """A rule of the protocol forbids the step."""

    exit_code = 3


class VerificationError(OnereadError):
    """What is stored disagrees with the ledger."""

    exit_code = 4

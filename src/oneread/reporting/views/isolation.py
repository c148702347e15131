"""What kept the task from the target, in the words of `status`, the report and `verify`."""

from oneread.protocol.outcome import Isolation

SENTENCES: dict[Isolation, str] = {
    "kernel": "Isolation: kernel. While a cell ran, none of its processes could open the vault's "
    "key, or the files that were the declared target at that time. A copy kept elsewhere is not "
    "covered.",
    "python": "Isolation: python. For at least one cell only the Python guard held, so a "
    "subprocess or native code could have read the target's plain files unseen.",
}

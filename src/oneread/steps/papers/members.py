"""Taking one step for many members, so that one which fails holds up no other."""

import shlex
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from oneread.errors import InputError, OnereadError, Refused, Unreachable
from oneread.platform import waiting
from oneread.platform.disk import explained
from oneread.platform.member import Member
from oneread.platform.words import count, some
from oneread.reporting.render.progress import Progress
from oneread.reporting.views.paper import named
from oneread.steps.papers.session import PaperSession

Failures = dict[Member, OnereadError]
_MOST_CAUSES = 3


def each(
    paper: PaperSession,
    members: Sequence[Member],
    step: Callable[[Member], object],
    title: str = "",
    at_once: int = 1,
    says_failures: bool = False,
) -> Failures:
    """With a `title`, show the progress. `says_failures` tells of each at once."""
    failures: Failures = {}

    def take(member: Member) -> None:
        try:
            with explained():
                step(member)
        except Unreachable:  # the workspace is everyone's
            raise
        except OnereadError as error:
            failures[member] = error
            if says_failures:
                paper.progress.say(f"{member} stopped: {str(error).splitlines()[0]}")

    progress = paper.progress if title and members else Progress(quiet=True)
    with progress.bar(title, len(members), "members") as advance:
        if at_once == 1:
            for member in members:
                take(member)
                advance(1)
        else:
            _in_threads(paper, members, take, at_once, advance)
    return {member: failures[member] for member in members if member in failures}


def _in_threads(
    paper: PaperSession,
    members: Sequence[Member],
    take: Callable[[Member], None],
    at_once: int,
    advance: Callable[[int], None],
) -> None:
    threads = ThreadPoolExecutor(at_once, "oneread-member")
    try:
        for future in waiting.finished([threads.submit(take, member) for member in members]):
            future.result()
            advance(1)
    except BaseException:
        threads.shutdown(wait=False, cancel_futures=True)
        paper.stop()
        raise
    finally:
        threads.shutdown()


def require_none(failures: Failures, members: Sequence[Member], before: str = "") -> None:
    """Raises one error for all, of the first one's kind."""
    if not failures:
        return
    causes: dict[str, list[Member]] = {}
    for member, error in failures.items():
        causes.setdefault(str(error), []).append(member)
    told = [f"{named(these, members)}: {text}" for text, these in causes.items()]
    others = [member for these in list(causes.values())[_MOST_CAUSES:] for member in these]
    lines = [f"{before}{len(failures):,} of {count(len(members), 'member')} stopped."]
    lines += told[:_MOST_CAUSES] + [f"Also stopped: {some(others, 10)}."] * bool(others)
    first = next(iter(failures.values()))
    lines.append(f"`oneread status {shlex.join(next(iter(failures)).flags)}` shows the first.")
    kinds = (kind for kind in type(first).__mro__ if kind.__module__ == InputError.__module__)
    raise next(kinds, Refused)("\n".join(lines))

"""Saying, while cells train, that the seed or a setting has had no effect."""

import contextlib
import time

from oneread.errors import Unreachable
from oneread.reporting.views import no_effect
from oneread.steps.workspace.session import Session

_SHARE_OF_THE_TIME = 0.02


class Watch:
    """Says each finding once."""

    def __init__(self, session: Session) -> None:
        self._session, self._due = session, 0.0
        self.said: set[str] = set()

    def look(self) -> None:
        new = [name for name in no_effect.of(self._session.state()) if name not in self.said]
        self.said.update(new)
        for sentence in no_effect.sentences(new):
            self._session.progress.say(f"Warning, from the runs so far: {sentence}")

    def look_if_due(self) -> None:
        """For after each cell. A look goes through every result, so quick cells share one."""
        if (started := time.monotonic()) >= self._due:
            with contextlib.suppress(Unreachable):  # a warning can wait, and training must not stop
                self.look()
            self._due = started + (time.monotonic() - started) / _SHARE_OF_THE_TIME

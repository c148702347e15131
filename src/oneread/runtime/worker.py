"""The worker process: reads pickled jobs from its parent's pipe and writes back the results.

It is started as a module of its own, so the user's `__main__` is never imported.
"""

import os
import pickle
import queue
import shutil
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, BinaryIO

from oneread.errors import OnereadError
from oneread.platform.disk import explained
from oneread.runtime.python_task import PythonTask


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # The task's own reading and printing must stay out of the pipes, and so must its forks.
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, replies.fileno()))
    shared, own = map(Path, sys.argv[1:3])
    del sys.argv[1:]

    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox, shared), daemon=True).start()
    setup, device = pickle.loads(inbox.get())
    task = PythonTask(setup, device, own)
    task.home.mkdir()
    os.chdir(setup.folder if setup.folder.is_dir() else task.home)
    while True:
        request = inbox.get()
        try:
            with explained():
                reply = pickle.dumps((True, pickle.loads(request).run(task)))
        except OnereadError as error:
            reply = pickle.dumps((False, _portable(error)))
        except Exception:
            failure = OnereadError(f"A worker failed:\n{traceback.format_exc()}")
            reply = pickle.dumps((False, failure))
        sys.stdout.flush()
        replies.write(reply)
        replies.flush()


def _portable(error: OnereadError) -> OnereadError:
    """The same error in one of oneread's own classes: the parent cannot import the task's."""
    kind = next(k for k in type(error).__mro__ if k.__module__ == OnereadError.__module__)
    portable: OnereadError = kind(str(error))
    return portable


def _listen(requests: BinaryIO, inbox: "queue.SimpleQueue[Any]", shared: Path) -> None:
    """The pipe closes only when the parent is killed. Then leave nothing running, and no plain
    copy of a target."""
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        shutil.rmtree(shared, ignore_errors=True)
        if hasattr(os, "killpg"):
            os.killpg(0, signal.SIGKILL)
        os._exit(1)


if __name__ == "__main__":
    main()

"""Source is parsed whatever the garbage collector and other threads do meanwhile."""

import ast
import gc
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from oneread.platform import syntax
from oneread.platform.snapshot import imported_by, same_meaning

SOURCE = b"import numpy\n" + b"x = [(1, 2), {'a': f(3)}]\n" * 200


@contextmanager
def on_collection(function):
    """`function` runs at each collection, as a finalizer would."""
    gc.callbacks.append(callback := lambda *_: function())
    try:
        yield
    finally:
        gc.callbacks.remove(callback)


def test_threads_that_take_turns_in_the_collector_read_a_tasks_code():
    def read(depth):
        if depth:
            return read(depth - 1)
        return imported_by(SOURCE), same_meaning("task.py", SOURCE, SOURCE + b"# a comment")

    with on_collection(lambda: time.sleep(0.0001)), ThreadPoolExecutor(4) as threads:
        assert list(threads.map(read, range(8))) == [({"numpy"}, True)] * 8
    assert gc.isenabled()


def test_a_library_that_parses_during_a_collection_does_no_harm():
    with on_collection(lambda: ast.literal_eval("1")):
        assert len(syntax.parse(SOURCE).body) == 201
        assert syntax.literal(repr([(1, "a")] * 1000)) == [(1, "a")] * 1000


@pytest.mark.parametrize("collecting", [True, False])
def test_the_collector_is_left_as_it_was_after_bad_source(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(SyntaxError):
            syntax.parse("def")
        assert gc.isenabled() == collecting
    finally:
        gc.enable()

"""`--json` prints all that it printed in e36bd22. Objects may gain keys."""

import pytest

from tests.compat import json_outputs
from tests.compat.studies import INTERFACE, read_golden

GOLDEN = read_golden("json_outputs")


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return json_outputs.collect(tmp_path_factory.mktemp("outputs"))


def assert_kept(golden, actual, path):
    assert type(actual) is type(golden), path
    if isinstance(golden, dict):
        for key, value in golden.items():
            assert key in actual, path
            assert_kept(value, actual[key], f"{path}.{key}")
    elif isinstance(golden, list):
        assert len(actual) == len(golden), path
        for index, value in enumerate(golden):
            assert_kept(value, actual[index], f"{path}[{index}]")
    elif isinstance(golden, float):
        assert actual == pytest.approx(golden, rel=1e-9), path  # the last digits vary by CPU
    else:
        assert actual == golden, path


def test_every_released_command_still_has_json():
    lines = [line.split() for line in INTERFACE.read_text().splitlines()]
    listed = {words[1].removesuffix(":") for words in lines if "--json" in words}
    assert {line.split()[0] for line in GOLDEN} <= listed


@pytest.mark.slow
@pytest.mark.parametrize("line", GOLDEN)
def test_every_golden_key_is_printed_with_the_same_value(line, outputs):
    assert_kept(GOLDEN[line], outputs[line], "output")

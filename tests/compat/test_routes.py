"""The HTTP interface: golden/routes.json is what e36bd22's client and server sent each other.

Both sides of that release refuse a key that they do not know. So a field that is added later must
be left out of the JSON while it has its default.
"""

import json

import pytest

import oneread
from oneread.registry.api.registry import PARTS
from oneread.tracking_server.users import Users
from oneread.tracking_server.wire import PREFIX, describe, pack, unpack
from tests.compat.studies import INTERFACE, read_golden

EXCHANGES = read_golden("routes")
SUCCESSES = [exchange for exchange in EXCHANGES if exchange["status"] == 200]
ERRORS = [exchange for exchange in EXCHANGES if exchange["status"] != 200]


def each(exchanges):
    return pytest.mark.parametrize("exchange", exchanges, ids=lambda exchange: exchange["route"])


def call_of(exchange):
    methods = [method for part in [*PARTS.values(), Users] for method in part.routes().values()]
    (method,) = [method for method in methods if method.path == exchange["route"]]
    return describe(method)


def assert_written_again(model, body):
    written = json.loads(model.model_validate_json(json.dumps(body)).model_dump_json())
    # As text, since Python takes 1, 1.0 and True to be equal.
    assert json.dumps(written, indent=1, sort_keys=True) == json.dumps(
        body, indent=1, sort_keys=True
    )


def test_every_released_route_is_still_listed():
    owners = [line.partition(":")[0] for line in INTERFACE.read_text().splitlines()]
    listed = {owner.removeprefix("route ") for owner in owners if owner.startswith("route ")}
    assert {exchange["route"] for exchange in SUCCESSES} <= listed | {"users/put"}
    assert PREFIX == "/api/oneread/1"


@each(EXCHANGES)
def test_a_request_parses_and_is_written_as_the_same_json(exchange):
    call = call_of(exchange)
    assert call.uploads == ("upload" in exchange)
    assert_written_again(call.arguments, exchange["request"])


@each(SUCCESSES)
def test_a_reply_parses_and_is_written_as_the_same_json(exchange):
    call = call_of(exchange)
    assert call.downloads == ("download" in exchange)
    if not call.downloads:
        assert_written_again(call.result, exchange["reply"])


@pytest.mark.parametrize("name", ["InputError", "Refused", "VerificationError"])
def test_an_error_keeps_its_class_status_and_body(name):
    exchanges = [exchange for exchange in ERRORS if exchange["reply"]["error"] == name]
    assert exchanges
    for exchange in exchanges:
        error = unpack(exchange["reply"])
        assert type(error) is getattr(oneread, name)
        assert pack(error) == (exchange["reply"], exchange["status"])

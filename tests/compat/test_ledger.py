"""The ledger's format: golden/ledger.json is the whole ledger of a workspace, from e36bd22."""

import json
from datetime import datetime
from unittest import mock

import pytest

from oneread.protocol.entry import Actor, Entry, Link
from oneread.protocol.events import KINDS
from oneread.registry.ledger import chain
from tests.compat.studies import read_golden

LEDGER = read_golden("ledger")
each_entry = pytest.mark.parametrize("stored", LEDGER, ids=lambda e: f"{e['seq']}-{e['kind']}")


def previous_link(stored):
    seq = stored["seq"] - 1
    return Link(seq=seq, hash=LEDGER[seq - 1]["hash"] if seq else "0" * 64)


def test_every_released_kind_of_event_is_still_known():
    assert {stored["kind"] for stored in LEDGER} <= set(KINDS)


@each_entry
def test_a_stored_entry_parses_and_is_intact(stored):
    entry = Entry.model_validate(stored)
    assert type(entry.event) is KINDS[stored["kind"]]
    assert entry.is_intact(previous_link(stored).hash)


@each_entry
def test_writing_a_stored_event_again_gives_the_same_bytes(stored):
    entry = Entry.model_validate(stored)
    salts = [salt for salt, _ in json.loads(stored["private"]).values()]
    actor = Actor(user=entry.user, host=entry.host)
    with (
        mock.patch("secrets.token_hex", side_effect=salts),
        mock.patch.object(chain, "datetime") as clock,
    ):
        clock.now.return_value = datetime.fromisoformat(entry.at)
        written = chain.entry_after(previous_link(stored), entry.study, entry.event, actor)
    assert written.model_dump() == stored

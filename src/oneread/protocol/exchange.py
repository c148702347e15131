"""The three files that pass between an author and a custodian. These are stored formats."""

import json
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, FiniteFloat

from oneread.platform import digests
from oneread.platform.inventory import Inventory
from oneread.platform.values import Value


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line of printable text")
    return text


Hex = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Line = Annotated[str, Field(max_length=250), AfterValidator(_one_line)]
Parts = dict[Literal["config", "code", "normalizer", "checkpoint"], Hex]


class Card(Value):
    """All that an author learns of a custodian's target."""

    format: Literal["oneread card 1"] = "oneread card 1"
    name: Line
    """The name that the custodian sealed it under."""
    target: Hex
    """The digest of its files."""
    key: Hex
    """The custodian's Ed25519 public key."""

    @property
    def title(self) -> str:
        return f"the custodian of `{self.name}` (key {self.key[:16]})"

    @property
    def inventory(self) -> Inventory:
        """One stand-in for the files. Its name makes another custodian another target."""
        name = f"{self.name} {self.key}"
        return Inventory(files={name: self.target}, sizes={name: 1})


class LockEntry(Value):
    """The ledger entry that locked the model, without its private values."""

    previous: Hex
    text: str
    hash: Hex


class ShippedInput(Value):
    """One of the study's `inputs:`."""

    name: Line
    place: Line | None = None
    """Where the task expects the folder of its files, seen from the code. None for a hub model."""
    path: Line = "."
    """Below that folder, what the task is given."""


class RequestManifest(Value):
    """`request.json` in a request. Its digest is the request's identity."""

    format: Literal["oneread request 1"] = "oneread request 1"
    card: Card
    study: Line
    target_name: Line
    lock: LockEntry
    models: Annotated[dict[Line, Parts], Field(min_length=1)]
    """The four digests of each, by the key of its result. The n-th is in the folder `models/n`."""
    metrics: Annotated[list[Line], Field(min_length=1)]
    """The only names under which numbers may leave."""
    inputs: list[ShippedInput]
    files: dict[str, Hex]
    """Every other file in the archive."""

    @property
    def summary(self) -> "Question":
        return Question(
            request=digests.of_json(self.model_dump()),
            study=self.study,
            lock=self.lock.hash,
            models=self.models,
            metrics=self.metrics,
        )


class Question(Value):
    """What both ledgers record of a request."""

    request: Hex
    study: Line
    lock: Hex
    models: dict[Line, Parts]
    metrics: list[Line]

    @property
    def numbers(self) -> int:
        """The most that an answer can hold."""
        return len(self.models) * len(self.metrics)


class ModelResult(Value):
    digests: Parts
    metrics: dict[Line, FiniteFloat]


class Answer(Value):
    format: Literal["oneread answer 1"] = "oneread answer 1"
    card: Card
    request: Hex
    lock: Hex
    opening: int
    """Which opening of the target this was, by anyone and under any name."""
    attempts: int
    prior_reads: int
    """Other reads before this answer: those that the custodian declared, and later openings."""
    declaration_sha256: Hex | None
    models: dict[Line, ModelResult]
    declaration: str | None = None
    """The custodian's `--declare`. Only its digest is signed, so that a release can withhold it."""
    signature: Annotated[str, Field(pattern=r"^([0-9a-f]{128})?$")] = ""

    @property
    def signed_text(self) -> bytes:
        content = self.model_dump(exclude={"declaration", "signature"})
        return json.dumps(content, sort_keys=True, separators=(",", ":")).encode()

    @property
    def is_first_read(self) -> bool:
        return self.opening == 1 and not (self.prior_reads or self.declaration_sha256)

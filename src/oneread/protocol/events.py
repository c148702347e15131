"""Everything that the ledger records. This is a stored format: fields are only ever added."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

from pydantic import Field

from oneread.platform.digests import NOTHING, Listing
from oneread.platform.member import Member
from oneread.platform.settings import Resources
from oneread.platform.values import Value, added
from oneread.protocol.declaration import Candidate, Cell, Comparison, Declaration, Files
from oneread.protocol.evidence import Column
from oneread.protocol.exchange import Answer, Card, Question
from oneread.protocol.measures import Curves
from oneread.protocol.outcome import Isolation, Overlap
from oneread.protocol.score import Round, Row

KINDS: dict[str, type["Event"]] = {}
ON = "@"
"""Between a version and a further target, in a result's key. No name can hold it."""


class Event(Value):
    kind: ClassVar[str]
    private: ClassVar[tuple[str, ...]] = ()
    """Free text and paths. The chain covers their salted digests, so a release can omit them."""
    ignorable: ClassVar[tuple[str, ...]] = ()
    """Later fields that an older oneread can do without. They are stored beside the entry's body,
    where it does not look."""

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls


class Verdict(Value):
    gate: str
    passed: bool
    detail: str
    overridable: bool = False
    tested: bool = added(True)
    """False where the gate had nothing to test, or only passes on a statement."""
    note: str = added("")
    """What was not tested, or why, where `detail` does not say."""


class Version(Value):
    """A version of a registered model, in a folder of its own."""

    model: str
    number: int
    cell: Cell
    run_id: str
    location: str
    digests: dict[str, str]
    """Of the four locked parts."""
    files: Listing

    @property
    def key(self) -> str:
        return f"{self.model}/{self.number}"

    def key_on(self, target: str) -> str:
        """The key of its result on one of the study's targets."""
        return f"{self.key}{ON}{target}" if target else self.key

    @property
    def has_checkpoint(self) -> bool:
        return self.digests["checkpoint"] != NOTHING


class Frozen(Event):
    """An event that closes an MLflow run for good."""

    run_id: str
    files: Listing
    shown: dict[str, str]
    """Digests of what MLflow held on the run at that moment."""


ReadFile = Callable[[Frozen, str], bytes]
"""Gives a file of a closed run, by name."""


class Measured(Frozen):
    ignorable: ClassVar[tuple[str, ...]] = ("isolation", "outside", "resources")
    metrics: dict[str, float]
    environment: str
    """The digest of the worker's interpreter and packages."""
    device: str
    unlisted: list[str] = Field(default_factory=list)
    """Files in the study's folder that the worker read, and that no digest covers."""
    commit: str | None = None
    dirty: bool | None = None
    isolation: Isolation | None = added(None)
    """None from a release that had only the Python guard."""
    outside: Listing = added({})
    """The Python files that were loaded from outside the snapshot; see `Outcome`."""
    outside_paths: dict[str, str] = added({})
    resources: Resources = added(Resources())


class Sealed(Event):
    kind = "sealed"
    private = ("root", "openers")
    name: str | None
    target: Files
    sessions: int | None
    size: int
    cipher: str
    """The digest of the encrypted file, and its name in the vault."""
    recipient: str
    root: str = ""
    openers: list[str] = Field(default_factory=list)
    custodian: Card | None = added(None)
    """Who keeps the target, if it is not in this workspace's vault."""


class Identified(Event):
    """Fingerprints taken during an opening, of a target that was sealed without a parser."""

    kind = "identified"
    seal: int
    inventory: str


class Looked(Event):
    """A look at a target that was no opening in this workspace."""

    kind = "looked"
    private = ("text",)
    seal: int
    how: str
    """`before` oneread, at its `units`, in a `lost` opening that only a receipt names, or possibly
    under a ledger that has been `replaced`."""
    text: str = ""
    opening: str | None = None
    """The hash by which the receipt names a lost opening."""


class Declared(Event):
    kind = "declared"
    private = ("reason", "changes", "target_paths", "more_paths")
    ignorable = ("overlaps", "narrowed")
    declaration: Declaration
    experiment: int
    reason: str | None = None
    changes: list[str] = Field(default_factory=list)
    target_paths: list[str] = Field(default_factory=list)
    more_paths: dict[str, list[str]] = added({})
    """Those of each further target."""
    overlaps: dict[str, Overlap] = added({})
    """By key, for the targets whose plain files the author held."""
    narrowed: list[str] = added([])
    """The keys of the changed targets that have only files of the targets before."""


class Amended(Declared):
    kind = "amended"


class Extended(Amended):
    """An amendment that changes only unread further targets, and so leaves the lock alone."""

    kind = "extended"


class EditorsNamed(Event):
    """Who may run, amend and lock the study from here on. An empty list lets every writer."""

    kind = "editors"
    private = ("editors", "reason")
    editors: list[str] = Field(default_factory=list)
    reason: str | None = None


class Accepted(Measured):
    kind = "accepted"
    private = ("invalid", "commit", "outside_paths")
    ignorable = (*Measured.ignorable, "curves", "doubts")
    cell: Cell
    digests: dict[str, str]
    invalid: str | None = None
    curves: Curves | None = added(None)
    by_example: dict[str, Column] = added({})
    """By metric. Their files are among the run's."""
    unusable: str | None = added(None)
    """What is wrong with the scores by example that the task wrote."""
    doubts: list[str] = added([])
    """Signs that the model is not whole, that the score belongs to other weights, or that code
    ran unobserved."""
    pruned_at: int | None = added(None)
    """For a trial, the step at which the pruner stopped it."""

    @cached_property
    def row(self) -> Row:
        saved = [self.digests.get(part, NOTHING) for part in ("checkpoint", "normalizer")]
        return Row.model_construct(
            candidate=self.cell.candidate,
            seed=self.cell.seed,
            metrics=self.metrics,
            invalid=self.invalid,
            model=None if set(saved) == {NOTHING} else " ".join(saved),
            by_example=self.by_example,
            unusable=self.unusable,
        )


class Proposed(Event):
    """A trial's settings, before it trains."""

    kind = "proposed"
    candidate: Candidate
    values: dict[str, Any]
    """By the keys of the space."""


class Crashed(Event):
    """A trial ended without a result."""

    kind = "crashed"
    private = ("cause",)
    name: str
    cause: str


class Tuned(Event):
    """The best trials, which are the study's candidates from here on."""

    kind = "tuned"
    finalists: list[str]


class Gated(Event):
    kind = "gated"
    ignorable = ("stated",)
    verdicts: list[Verdict]
    stated: list[int] = added([])
    """The places of the verdicts that tested nothing, kept where older clients can skip them."""

    @classmethod
    def of(cls, verdicts: list[Verdict]) -> "Gated":
        stated = [place for place, verdict in enumerate(verdicts) if not verdict.tested]
        return cls(verdicts=[verdict.replace(tested=True) for verdict in verdicts], stated=stated)

    @property
    def qualified(self) -> list[Verdict]:
        return [v.replace(tested=place not in self.stated) for place, v in enumerate(self.verdicts)]


class Ranked(Event):
    kind = "round"
    round: Round


class Refusal(Event):
    kind = "refused"
    private = ("reason",)
    action: str
    verdicts: list[Verdict] = Field(default_factory=list)
    reason: str = ""


class RefitPlanned(Event):
    kind = "refit"
    candidate: str
    selected: dict[str, float]


class Registered(Event):
    kind = "registered"
    versions: list[Version]
    """First the one to lock, then the other finalists."""
    other_seeds: list[Version] = added([])
    """The winner's, under `final: all`."""


class Locked(Event):
    kind = "locked"
    private = ("override",)
    version: Version
    verdicts: list[Verdict]
    override: str | None = None
    other_seeds: list[Version] = added([])

    @property
    def versions(self) -> list[Version]:
        return [self.version, *self.other_seeds]


class Compared(Event):
    kind = "comparison"
    ignorable = ("after_read",)
    comparison: Comparison
    after_read: bool | None = added(None)
    """None from a release of oneread that took every comparison after the lock as after a read."""


class Concluded(Event):
    """A comparison's validation verdict, and its models, which are Locked from here on."""

    kind = "concluded"
    name: str
    means: dict[str, dict[str, float]]
    """By arm and metric."""
    versions: list[Version]
    verdicts: list[Verdict]


class Requested(Event):
    """The Locked models were packed for a custodian."""

    kind = "requested"
    private = ("declaration",)
    target: str
    comparison: str | None
    question: Question
    source_test: dict[str, dict[str, float]]
    """What the rehearsal gave, by model."""
    declaration: str | None = None


class Opened(Event):
    """In an entry that belongs to no study, the target was unsealed or, if there is a `question`,
    read for a stranger's request."""

    kind = "opened"
    private = ("declaration", "custodians_declaration")
    ignorable = ("joint",)
    seal: int
    number: int
    """1 for the first that counts: of this target by any study, or of any target by this study."""
    comparison: str | None
    """None for the opening that reads the study's locked model."""
    versions: dict[str, dict[str, str]]
    """The four digests of each model that may see the target, by `Version.key_on`."""
    attempt: str
    declaration: str | None = None
    accepted: list[int] = added([])
    """The entries, made by others, that the opener was shown and accepted."""
    target: str = added("")
    """Its key among the study's targets."""
    question: Question | None = added(None)
    """In a custodian's ledger."""
    answer: Answer | None = added(None)
    """In an author's ledger, where the opening itself took place elsewhere."""
    custodians_declaration: str | None = added(None)
    joint: int | None = added(None)
    """For a paper's member, the entry of the joint opening that this is a part of."""


class Answered(Event):
    """In a custodian's ledger: all that left of one opening."""

    kind = "answered"
    opening: int
    answer: Answer


class Resumed(Event):
    kind = "resumed"
    private = ("declaration",)
    opening: int
    attempt: str
    declaration: str | None = None


class Evaluated(Measured):
    kind = "evaluated"
    private = ("commit", "notes", "outside_paths")
    ignorable = (*Measured.ignorable, "overlap")
    opening: int
    version: str
    source_test: dict[str, float]
    """What the rehearsal before the opening gave on the source."""
    post_selection: bool
    evaluator: str
    notes: list[str] = added([])
    """What the read could not give or keep."""
    overlap: Overlap | None = added(None)
    """As counted during the opening, where the declaration has no count."""

    @property
    def target(self) -> str:
        return self.version.partition(ON)[2]


class Relabelled(Event):
    """An earlier read was declared after these results, which makes them post-selection."""

    kind = "relabelled"
    versions: list[str]


class Published(Frozen):
    """Tables, plots or a report, derived from the record and kept as an MLflow run."""

    kind = "published"
    title: str
    topic: str


class Pruned(Event):
    """These runs' checkpoints are deleted. Their digests stay in their results."""

    kind = "pruned"
    runs: list[str]


class Released(Event):
    kind = "released"
    anonymous: bool
    files: Listing
    verdicts: list[Verdict]


class Headline(Value):
    """The metric that a paper's table shows for a data set. None where the file leaves it open."""

    metric: str | None
    higher: bool | None


class PaperListed(Event):
    """This and the next two stand under the paper's name, and not under a study's."""

    kind = "paper"
    private = ("reason",)
    members: list[Member]
    headlines: dict[str, Headline]
    reason: str | None = None
    """Why members are dropped. None while no member has a result."""
    tried: dict[str, int] = added({})
    """How many settings each member that is dropped here had tried."""


class JointOpening(Event):
    """Every member is Locked, and from here on these may meet their targets."""

    kind = "joint"
    locks: dict[str, str]
    """By study, the hash of the entry that locked it."""
    seals: list[int]
    """Every target that any member has had so far."""


class PaperReleased(Event):
    kind = "paper_released"
    anonymous: bool
    files: Listing
    entries: list[int]
    """The paper's lists and joint openings, all of which the release must show."""

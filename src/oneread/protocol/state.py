"""A study's state, which is nothing but its ledger entries, folded in order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from oneread.errors import Refused
from oneread.platform import digests
from oneread.platform.settings import FIRST
from oneread.protocol import events, trials
from oneread.protocol.certainty import Certainty
from oneread.protocol.declaration import (
    GATE,
    REFIT,
    SEARCH,
    TUNE,
    Candidate,
    Cell,
    Comparison,
    Declaration,
)
from oneread.protocol.entry import Entry
from oneread.protocol.events import Accepted, Evaluated, Version
from oneread.protocol.examples import NO_FILES, Cache, NotRead, ScoreFiles
from oneread.protocol.outcome import Isolation, Overlap
from oneread.protocol.rules import rule_of
from oneread.protocol.rules.rule import Rule, Selection, select
from oneread.protocol.score import Round, Row, why_left_out
from oneread.protocol.trials import RecordedTrial
from oneread.protocol.verdict_words import CorrectedCertainty

Arm = tuple[str, str, str]
"""Group, candidate and inputs: a cell without its seed."""


@dataclass
class Opening:
    """One read of the target, with every attempt at it."""

    entry: Entry
    event: events.Opened
    attempts: list[Entry]
    """The opening itself, then each resumption."""
    attempt: str
    declaration: str | None
    results: set[str] = field(default_factory=set)
    """The versions that have one, in `State.evaluations`."""

    @property
    def finished(self) -> bool:
        return self.results == self.event.versions.keys()


class State:
    def __init__(self, study: str, entries: Iterable[Entry] = ()) -> None:
        self.study = study
        self.entries: list[Entry] = []
        self.declared: events.Declared | None = None
        self.declared_at = 0
        self.amendments: list[events.Amended] = []
        self.configs: dict[Arm, Candidate] = {}
        """Every arm that was ever declared."""
        self.arms: dict[Arm, Candidate] = {}
        """Those that stand now."""
        self.results: dict[tuple[str, str, int, str], Accepted] = {}
        self.all_trials: dict[str, RecordedTrial] = {}
        """By name, with those that an amendment has replaced."""
        self._trials: dict[str, list[RecordedTrial]] = {}
        """By `Declaration.trial_basis`."""
        self.comparisons: dict[str, Comparison] = {}
        self.before_lock: set[str] = set()
        """The comparisons that were declared while nothing was locked."""
        self.after_read: set[str] = set()
        """The comparisons that were declared once the study had opened a target."""
        self.labelled_late: dict[str, bool] = {}
        """By comparison, whether a release calls it post-selection. Its tables never change."""
        self.outside_paths: dict[str, str] = {}
        """Where each file of outside code was last loaded from. A release has none."""
        self._loaded: dict[str, digests.Listing] = {}
        """The outside code that results loaded, by the `trained_with` that they stand under."""
        self._overlaps: dict[tuple[str, str], Overlap] = {}
        """By the listings of the source and of the target."""
        self._hidden_from: dict[str, int] = {}
        """By a target's listing, how many results there were when it was declared."""
        self.versions: dict[str, Version] = {}
        self.openings: dict[int, Opening] = {}
        self.evaluations: dict[str, Evaluated] = {}
        """By `Version.key_on`."""
        self.requests: dict[str, events.Requested] = {}
        """Those for a custodian, by their digests."""
        self.named_at: dict[str, int] = {}
        """By target, the entry since which the study has had it without starting over."""
        self.published: dict[str, events.Published] = {}
        self.pruned: set[str] = set()
        self.editors: list[str] = []
        self._accepted: dict[str, list[Accepted]] = {}
        """By group, until the next entry. One view asks for these a dozen times."""
        self._valid: dict[str, list[Accepted]] = {}
        self._rows: dict[str, dict[tuple[str, int], Row]] = {}
        self._start_over()
        self.extend(entries)

    def _start_over(self) -> None:
        """What a declaration leaves behind; it is derived again from the results that it keeps."""
        self.gated: events.Gated | None = None
        self.rounds: list[Round] = []
        self._certainties: dict[int, Certainty | None] = {}
        """By the number of rounds. Later results change no round that is recorded."""
        self.refit: Candidate | None = None
        self.finalists: list[Version] | None = None
        self.other_seeds: list[Version] = []
        self.lock: events.Locked | None = None
        self.lock_hash: str | None = None
        self.concluded: dict[str, events.Concluded] = {}
        self.compared_since: set[str] = set()

    def extend(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._accepted.clear()
            self._valid.clear()
            self._rows.clear()
            self._apply(entry)
            self.entries.append(entry)

    def _apply(self, entry: Entry) -> None:
        if isinstance(entry.event, events.Declared):
            self._note_targets(entry.event)
        elif isinstance(entry.event, events.Measured) and entry.event.outside:
            self._loaded.setdefault(self.declaration.trained_with, {}).update(entry.event.outside)
            self.outside_paths |= entry.event.outside_paths
        match event := entry.event:
            case events.Extended():
                before, self.declared = self.declaration.targets, event
                self.amendments.append(event)
                self.named_at = {
                    key: self.named_at[key] if before.get(key) == held else entry.seq
                    for key, held in event.declaration.targets.items()
                }
            case events.Declared():
                self.declared, self.declared_at = event, entry.seq
                self.named_at = dict.fromkeys(event.declaration.targets, entry.seq)
                if isinstance(event, events.Amended):
                    self.amendments.append(event)
                self._start_over()
                self._list_arms()
            case events.Accepted():
                self.results[event.cell.key] = event
                if event.cell.group == TUNE:
                    trial = self.all_trials[event.cell.candidate]
                    trial.result, trial.ended_at = event, entry.seq
            case events.Proposed(candidate=candidate):
                cell = self.declaration.trial_cell(candidate)
                trial = RecordedTrial(candidate, event.values, cell, self.declaration, entry.seq)
                self._trials.setdefault(self.declaration.trial_basis, []).append(trial)
                self.all_trials[candidate.name], self.configs[arm_of(cell)] = trial, candidate
            case events.Crashed():
                trial = self.all_trials[event.name]
                trial.crash, trial.ended_at = event.cause, entry.seq
            case events.Tuned():
                finalists = [self.all_trials[name].candidate for name in event.finalists]
                tuned = self.declaration.replace(candidates=finalists)
                self.declared = self.require_declared().replace(declaration=tuned)
                self._list_arms()
            case events.Gated():
                self.gated = event
            case events.Ranked():
                self.rounds.append(event.round)
            case events.RefitPlanned():
                winner = self.declaration.by_name[event.candidate]
                self.refit = winner.replace(selected=event.selected)
                self._list_arms()
            case events.Registered():
                self.finalists, self.other_seeds = event.versions, event.other_seeds
                self.versions |= {v.key: v for v in [*event.versions, *event.other_seeds]}
            case events.Locked():
                self.lock, self.lock_hash = event, entry.hash
            case events.Compared(comparison=comparison):
                self.comparisons[comparison.name] = comparison
                self.compared_since.add(comparison.name)
                self.concluded.pop(comparison.name, None)
                if self.lock:
                    self.before_lock.discard(comparison.name)
                else:
                    self.before_lock.add(comparison.name)
                if self.openings:
                    self.after_read.add(comparison.name)
                late = bool(self.lock) if event.after_read is None else event.after_read
                self.labelled_late[comparison.name] = late
                self._list_arms()
            case events.Concluded():
                self.concluded[event.name] = event
                self.versions |= {version.key: version for version in event.versions}
            case events.Requested():
                self.requests[event.question.request] = event
            case events.Opened():
                self.openings[entry.seq] = Opening(
                    entry, event, [entry], event.attempt, event.declaration
                )
            case events.Resumed():
                opening = self.openings[event.opening]
                opening.attempts.append(entry)
                opening.attempt = event.attempt
                opening.declaration = opening.declaration or event.declaration
            case events.Evaluated():
                self.openings[event.opening].results.add(event.version)
                self.evaluations[event.version] = event
                if event.overlap:
                    self._overlaps[_sides(self.declaration, event.target)] = event.overlap
            case events.Relabelled():
                for key in event.versions:
                    self.evaluations[key] = self.evaluations[key].replace(post_selection=True)
            case events.Published():
                self.published[event.topic] = event
            case events.Pruned():
                self.pruned.update(event.runs)
            case events.EditorsNamed():
                self.editors = event.editors

    def _note_targets(self, event: events.Declared) -> None:
        before, self._hidden_from = self._hidden_from, {}
        for key, held in event.declaration.targets.items():
            since = max(before.values(), default=0) if key in event.narrowed else len(self.results)
            self._hidden_from[held.files.listing] = before.get(held.files.listing, since)
            if key in event.overlaps:
                self._overlaps[_sides(event.declaration, key)] = event.overlaps[key]

    def _list_arms(self) -> None:
        declaration = self.declaration
        groups = {SEARCH: declaration.candidates} | {c.group: c.arms for c in self.all_comparisons}
        if self.refit:
            groups[REFIT] = [self.refit]
        self.arms = {
            (group, arm.name, declaration.inputs(arm)): arm
            for group, arms in groups.items()
            for arm in arms
        }
        self.configs |= self.arms

    @property
    def seq(self) -> int:
        return self.entries[-1].seq if self.entries else 0

    def require_declared(self) -> events.Declared:
        if self.declared is None:
            raise Refused(
                f"The study `{self.study}` has not been declared in this workspace, so nothing is "
                "trained or locked.\nRun `oneread search` first."
            )
        return self.declared

    @property
    def declaration(self) -> Declaration:
        return self.require_declared().declaration

    @property
    def experiment(self) -> int:
        return self.require_declared().experiment

    @property
    def seals(self) -> dict[int, int | None]:
        """Every target that the study has had, with the entry in which it gave that one up."""
        found: dict[int, int | None] = {}
        for entry in self.entries:
            if isinstance(entry.event, events.Declared):
                found = {seal: until or entry.seq for seal, until in found.items()}
                found |= {held.seal: None for held in entry.event.declaration.targets.values()}
        return found

    @property
    def all_comparisons(self) -> list[Comparison]:
        gate = self.declaration.gate
        return [*([gate] if gate else []), *self.comparisons.values()]

    @property
    def trials(self) -> list[RecordedTrial]:
        """Those that the declaration stands on, in the order in which they were proposed."""
        return self._trials.get(self.declaration.trial_basis, []) if self.declared else []

    @property
    def is_tuning(self) -> bool:
        """Whether the study still waits for its tuning to give it candidates."""
        return bool(self.declared and self.declaration.tuning and not self.declaration.candidates)

    @property
    def trials_left(self) -> int:
        budget = self.declaration.tuning.trials if self.declaration.tuning else 0
        return max(0, budget - len(self.trials)) + len(trials.unfinished(self.trials, budget))

    @property
    def next_trial(self) -> str:
        return trials.name_of(len(self.all_trials))

    def candidate_of(self, cell: Cell) -> Candidate | None:
        """None if the cell is no part of the study as it is declared now."""
        if cell.group != TUNE:
            return self.arms.get(arm_of(cell))
        trial = self.all_trials.get(cell.candidate)
        if trial and trial.declaration.trial_basis == self.declaration.trial_basis:
            return trial.candidate if trial.cell == cell else None
        return None

    @property
    def committed(self) -> bool:
        """Whether an edit now needs an amendment."""
        return any(group != GATE for group, *_ in self.results)

    def accepted(self, group: str = SEARCH) -> list[Accepted]:
        """The results that the declaration stands on, by candidate and then by seed."""
        if group not in self._accepted:
            order = {arm: place for place, arm in enumerate(self.arms) if arm[0] == group}
            kept = [result for result in self.results.values() if arm_of(result.cell) in order]
            kept.sort(key=lambda result: (order[arm_of(result.cell)], result.cell.seed))
            self._accepted[group] = kept
        return list(self._accepted[group])

    def all_accepted(self) -> list[Accepted]:
        """The search's, the refit's, and then each comparison's."""
        groups = [SEARCH, REFIT, *(comparison.group for comparison in self.all_comparisons)]
        return [result for group in groups for result in self.accepted(group)]

    def all_trained(self) -> list[Accepted]:
        """`all_accepted`, after the trials from which the candidates come."""
        return [*(trial.result for trial in self.trials if trial.result), *self.all_accepted()]

    def valid(self, group: str = SEARCH) -> list[Accepted]:
        if group not in self._valid:
            score, accepted = self.declaration.score_of(group), self.accepted(group)
            self._valid[group] = [r for r in accepted if why_left_out(r.row, score) is None]
        return list(self._valid[group])

    def rows(self, group: str = SEARCH) -> dict[tuple[str, int], Row]:
        if group not in self._rows:
            accepted = self.accepted(group)
            self._rows[group] = {(r.cell.candidate, r.cell.seed): r.row for r in accepted}
        return dict(self._rows[group])

    @property
    def rule(self) -> Rule:
        return rule_of(self.declaration)

    def selection(self, read: events.ReadFile | None = None) -> Selection:
        """The rounds as the results give them, whatever has been recorded. Results with scores by
        example need `read`."""
        if self.is_tuning:
            return Selection([])
        return select(self.rule, self.rows(), (), self.score_files(read) if read else NO_FILES)

    def score_files(self, read: events.ReadFile, cache: Cache | None = None) -> ScoreFiles:
        runs = {(r.cell.candidate, r.cell.seed): r for r in self.accepted()}
        return ScoreFiles(
            lambda row, column: read(runs[row.candidate, row.seed], column.file), cache
        )

    def pending(self) -> list[tuple[str, int]]:
        """The candidates and seeds that the open round lacks, as far as the ledger alone tells."""
        if self.is_tuning:
            return []
        try:
            return select(self.rule, self.rows(), self.rounds).missing
        except NotRead:  # the round is complete, and about to be recorded
            return []

    @property
    def rankings(self) -> list[Round]:
        """The recorded rounds, without a race's small steps."""
        return [round_ for round_ in self.rounds if not round_.interim]

    def certainty(self, number: int | None = None) -> Certainty | None:
        """How sure the leader was after round `number`, by default the latest."""
        rounds = self.rounds[:number]
        if rounds and len(rounds) not in self._certainties:
            self._certainties[len(rounds)] = self.rule.certainty(rounds, self.rows())
        sure = self._certainties.get(len(rounds))
        if isinstance(sure, CorrectedCertainty):
            return sure.replace(reuse=[*sure.reuse, *self._reuse()])
        return sure

    def _reuse(self) -> Iterator[str]:
        declaration = self.declaration
        if declaration.validation and declaration.validation.in_training:
            yield "`train` was given the validation data"
        if declaration.validation and declaration.validation.in_source:
            yield "some of the validation data is also in the source"
        if declaration.tuning:
            yield "the candidates were tuned on the same examples"
        if declaration.explored:
            yield "the candidates come from an exploration that may have used the same examples"

    def missing(self, comparison: Comparison) -> list[Cell]:
        return [c for c in self.declaration.cells(comparison) if c.key not in self.results]

    @property
    def result(self) -> Evaluated | None:
        """The locked model's result on the first target."""
        return next(iter(self.results_on(FIRST)), None)

    def results_on(self, target: str) -> list[Evaluated]:
        """Those of the locked models, once each of them has one."""
        keys = [version.key_on(target) for version in (self.lock.versions if self.lock else [])]
        complete = all(key in self.evaluations for key in keys)
        return [self.evaluations[key] for key in keys] if complete else []

    def is_current(self, opening: Opening) -> bool:
        """Whether its target is still declared, and its models still locked."""
        return opening.entry.seq > self.named_at.get(opening.event.target, opening.entry.seq)

    def version_read(self, key: str) -> Version:
        """The model behind the key of a result."""
        return self.versions[key.partition(events.ON)[0]]

    @property
    def stage(self) -> str | None:
        if self.declared is None:
            return None
        if self.lock:
            return "TargetEvaluated" if self.result else "Locked"
        if self.finalists:
            return "Candidate"
        return "Searching" if self.trials or self.accepted() else "Declared"

    @property
    def isolation(self) -> Isolation | None:
        """The weakest under which a result that stands was trained."""
        if not (self.declared and (results := self.all_trained())):
            return None
        return "kernel" if all(result.isolation == "kernel" for result in results) else "python"

    @property
    def outside(self) -> digests.Listing:
        """The version of each file of outside code that every further call must load."""
        if self.declared is None:
            return {}
        return self._loaded.get(self.declaration.trained_with, {}) | self.declaration.outside

    @property
    def outside_names(self) -> list[str]:
        """The outside code that the standing results loaded."""
        measured = [*self.all_trained(), *self.evaluations.values()]
        return sorted({name for result in measured for name in result.outside})

    def overlap(self, target: str) -> Overlap | None:
        """Of a target with the source, as both are declared now. None unless it was counted."""
        return self._overlaps.get(_sides(self.declaration, target))

    def trained_before(self, target: str) -> list[Accepted]:
        """The standing results from before a target was declared, and so hidden from the task."""
        number = self._hidden_from[self.declaration.targets[target].files.listing]
        early = set(islice(self.results, number))
        return [r for r in self.all_trained() if r.cell.key in early] if early else []

    def stage_of(self, version: Version) -> str:
        if version.key in self.evaluations:
            return "TargetEvaluated"
        held = [v for concluded in self.concluded.values() for v in concluded.versions]
        if version in held or (self.lock and version in self.lock.versions):
            return "Locked"
        standing = [*(self.finalists or []), *self.other_seeds]
        return "Candidate" if version in standing else "Withdrawn"

    def run_id(self, *identity: object) -> str:
        """Run ids are derived, so that every attempt at one thing meets the same run."""
        return digests.of_json([self.entries[0].hash, *identity])[:32]


def _sides(declaration: Declaration, target: str) -> tuple[str, str]:
    return declaration.source.listing, declaration.targets[target].files.listing


def arm_of(cell: Cell) -> Arm:
    return (cell.group, cell.candidate, cell.inputs)

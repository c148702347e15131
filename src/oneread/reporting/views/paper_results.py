"""A paper's table and the paragraph for its methods section, from its members' records alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from oneread.errors import InputError, Refused
from oneread.platform import digests
from oneread.platform.member import Member
from oneread.platform.settings import FIRST
from oneread.platform.words import count, listing, nearest, span
from oneread.protocol import final, papers
from oneread.protocol.events import Headline
from oneread.protocol.papers import PaperState
from oneread.protocol.state import State
from oneread.reporting.views import directions, no_effect, paper, paper_table
from oneread.reporting.views.paper import PaperView
from oneread.reporting.views.paper_table import PaperTable, TableCell

Members = Mapping[Member, State]
_SPENT_ON = {
    "explored": "unrecorded trial",
    "tpe": "TPE trial",
    "random": "random trial",
    "listed": "listed setting",
}
_MOST_DOUBTS = 5


def table(view: PaperView, value: str | None = None, higher: bool | None = None) -> PaperTable:
    """`value` is a metric to show in place of each data set's own."""
    members = _listed(view)
    cells = cells_of(view.record, members, value, higher)
    is_simulated = any(state.declared and state.declaration.simulated for state in members.values())
    notes = [budgets(members), *paper.own_caveats(view), *_doubts(members), *_of_code(members)]
    notes += paper.grouped({member: own.notices for member, own in view.members.items()})
    notes += _changed_headlines(view.record, members, cells)
    return paper_table.of(cells, " on the test sets", notes, is_simulated)


def _listed(view: PaperView) -> Members:
    return {m: own.state for m, own in view.members.items() if m in view.record.members}


def cells_of(
    record: PaperState, members: Members, value: str | None = None, higher: bool | None = None
) -> list[TableCell]:
    read = {m: found for m, s in members.items() if (found := final.headline(s.results_on(FIRST)))}
    if not read:
        raise Refused(
            "The table has the results on the targets, and there is none yet.\n"
            "`oneread status` says what is missing."
        )
    cells = []
    for dataset in dict.fromkeys(member.dataset for member in members):
        row = [member for member in members if member.dataset == dataset]
        names = _names(read[member].metrics for member in row if member in read)
        metric, is_higher = _headline(record.headlines[dataset], dataset, names, value, higher)
        listed = [member for member in record.members if member.dataset == dataset]
        for member in row:
            result = read.get(member)
            cells.append(
                TableCell(
                    method=member.method,
                    dataset=dataset,
                    mean=result.metrics.get(metric) if result else None,
                    sd=(result.sd or {}).get(metric) if result else None,
                    n=len(members[member].results_on(FIRST)),
                    post_selection=bool(result and result.post_selection),
                    added_later=all(one.study in record.added_later for one in listed),
                    metric=metric,
                    higher_is_better=is_higher,
                )
            )
    return cells


def _names(reported: Iterable[Mapping[str, float]]) -> list[str]:
    return list(dict.fromkeys(name for metrics in reported for name in metrics))


def _meant(declared: Headline, names: Sequence[str]) -> tuple[str | None, bool | None]:
    """Which of the results' metrics a headline stands for, and whether higher is better."""
    same = list(directions.scored(names, {declared.metric: 1})) if declared.metric else []
    if len(same) == 1:
        return same[0], declared.higher
    if len(names) == 1:  # there is nothing to choose
        return names[0], directions.higher_by_name(names[0])
    return None, None


def _headline(
    declared: Headline, dataset: str, names: Sequence[str], value: str | None, higher: bool | None
) -> tuple[str, bool]:
    if not names:
        return value or declared.metric or "no result yet", bool(declared.higher)
    metric, is_higher = _meant(declared, names)
    if value and value != metric:
        metric, is_higher = value, directions.higher_by_name(value)
    if metric is None or metric not in names:
        wanted = metric or declared.metric
        raise InputError(
            f"The results on `{dataset}` have {f'no `{wanted}`' if wanted else 'several metrics'}. "
            f"{nearest(wanted or '', names)}\nName the table's metric in the paper's file, as in "
            f"`headline: {names[0]}`, and run `oneread amend --reason TEXT`. `oneread table "
            "--value NAME` shows any other."
        )
    if (is_higher := is_higher if higher is None else higher) is None:
        raise InputError(
            f"Nothing says which way `{metric}` is better.\nWrite `headline: {{{metric}: higher}}` "
            "or `lower` in the paper's file and run `oneread amend --reason TEXT`, or give "
            "`oneread table` the option `--better`."
        )
    return metric, is_higher


def _changed_headlines(
    record: PaperState, members: Members, cells: Sequence[TableCell]
) -> list[str]:
    """A metric or a direction that was chosen once the results were known is a choice too."""
    said = []
    for member, cell in zip(_by_dataset(members), cells, strict=True):
        if cell.n and (first := record.first_headlines.get(cell.dataset)):
            names = _names(result.metrics for result in members[member].results_on(FIRST))
            metric, higher = _meant(first, names)
            if metric is None:
                said.append("No metric was named for this table before the opening.")
            elif metric != cell.metric:
                said.append(f"The metric that was named before the opening is another: `{metric}`.")
            elif higher not in (None, cell.higher_is_better):
                way = "higher" if higher else "lower"
                said.append(f"Before the opening, a {way} `{metric}` counted as better.")
    return list(dict.fromkeys(said))


def _by_dataset(members: Members) -> list[Member]:
    """In the order of the table's cells."""
    datasets = list(dict.fromkeys(member.dataset for member in members))
    return sorted(members, key=lambda member: datasets.index(member.dataset))


def _by_method(members: Members) -> dict[str, list[State]]:
    found: dict[str, list[State]] = {}
    for member, state in members.items():
        if state.declared:
            found.setdefault(member.method, []).append(state)
    return found


def _budget(states: Sequence[State]) -> str:
    spent = [papers.settings_tried(state) for state in states]
    parts = []
    for kind, noun in _SPENT_ON.items():
        if max(numbers := [own[kind] for own in spent]):
            parts.append(f"{span(numbers)} {noun}{'s' * (max(numbers) != 1)}")
    crashed = sum(trial.ending == "crashed" for state in states for trial in state.trials)
    return " and ".join(parts or ["none yet"]) + (
        f" ({crashed:,} crashed in all)" if crashed else ""
    )


def budgets(members: Members) -> str:
    by_method = _by_method(members)
    each = "; ".join(f"{method}, {_budget(states)}" for method, states in by_method.items())
    sizes = {papers.settings_tried(s).total() for states in by_method.values() for s in states}
    return f"Tuning budget on each data set{', which is unequal' * (len(sizes) > 1)}: {each}."


def _of_code(members: Members) -> list[str]:
    """A gap between two methods may then come from how they are scored."""
    rows: dict[str, dict[str, list[str]]] = {}
    for member, state in members.items():
        if state.result:
            code = digests.of_json([state.declaration.entry, state.declaration.code])
            rows.setdefault(member.dataset, {}).setdefault(code, []).append(member.method)
    splits = dict.fromkeys(
        "; ".join(listing(methods, 20) for methods in row.values())
        for row in rows.values()
        if len(row) > 1
    )
    return [
        f"These were scored by different code, or by different versions of it: {s}." for s in splits
    ]


def _doubts(members: Members) -> list[str]:
    """The members' caveats that bear on a figure in the table, in brief."""

    def overlaps(state: State) -> bool:
        counted = state.overlap(FIRST)
        return bool(counted and counted.shared)

    kinds: dict[str, Callable[[State], object]] = {
        "Only the best seed on validation was tested": lambda s: s.declaration.final == "best",
        "One refitted model was tested": lambda s: s.declaration.final == "refit",
        "Locked by override, against a gate": lambda s: s.lock and s.lock.override,
        "Amended after validation results were in": lambda s: s.amendments,
        "Some test rows are also among the data for training or validation": overlaps,
        "The score's sign goes against its metric's name, which would select the worst": lambda s: (
            directions.sign_warnings(s.declaration.score.weights)
        ),
        "The task read files that the study does not list": lambda s: any(
            run.unlisted for run in s.all_trained()
        ),
        "The seed had no effect, so the SD says nothing": lambda s: (
            no_effect.SEED in no_effect.of(s)
        ),
    }
    found = []
    for text, holds in kinds.items():
        if these := [member for member, s in members.items() if s.declared and holds(s)]:
            found.append(f"{text}: {paper.named(these, list(members))}.")
    of_runs = paper.grouped(
        {m: [doubt for run in s.all_accepted() for doubt in run.doubts] for m, s in members.items()}
    )
    if (more := len(of_runs) - _MOST_DOUBTS) > 0:
        of_runs[_MOST_DOUBTS:] = [f"The members' pages have {count(more, 'more such warning')}."]
    return found + of_runs


def methods_text(view: PaperView, made: PaperTable) -> str:
    """Each sentence follows from the ledger, so one may be missing that a paper needs."""
    members = _listed(view)
    read = {member: state for member, state in members.items() if state.result}
    methods, datasets = made.methods, list(made.rows)
    sentences = [
        f"We compared {count(len(methods), 'method')} ({listing(methods, 30)}) on "
        f"{count(len(datasets), 'data set')} ({listing(datasets, 30)}) with oneread, which kept "
        "every trial and run on a hash-chained ledger.",
        budgets(members),
        *_of_selection(list(read.values())),
        _of_reads(read),
    ]
    if unread := [member for member in members if member not in read]:
        sentences.append(f"There is no test result yet for {paper.named(unread, list(members))}.")
    sentences.append(f"We report {made.caption}")
    if len({cell.metric for cell in made.cells if cell.n}) > 1:
        each = [f"{next(iter(row.values())).metric} on {name}" for name, row in made.rows.items()]
        sentences.append(f"The metrics are {listing(each, 30)}.")
    if made.mean_rank:
        ranks = listing([f"{rank:.2f} for {name}" for name, rank in made.mean_rank.items()], 30)
        sentences.append(f"The mean ranks are {ranks}.")
    marks = (paper_table.POST_SELECTION, paper_table.ADDED_LATER)
    sentences += [note for note in made.notes if note not in sentences and note[0] not in marks]
    if later := [
        dataset for dataset, row in made.rows.items() if next(iter(row.values())).added_later
    ]:
        sentences.append(f"We added {listing(later, 30)} after the other test sets were opened.")
    return " ".join(sentences)


def _of_selection(states: Sequence[State]) -> list[str]:
    found = []
    if tuned := [state for state in states if state.declaration.tuning]:
        best = span([len(state.declaration.candidates) for state in tuned])
        found.append(
            f"Where a method was tuned, each trial had one seed, and the best {best} became its "
            "candidates, which were trained again on other seeds."
        )
    scores = list(dict.fromkeys(listing(s.declaration.score.metrics, 10) for s in states))
    score = scores[0] if len(scores) == 1 else f"its data set's score ({' or '.join(scores)})"
    seeds = span([state.rounds[-1].standings[0].valid_seeds for state in states])
    found.append(
        f"One candidate was selected for each pair by {score}, on {seeds} "
        f"training seed{'s' * (seeds != '1')}."
    )
    contested = [state for state in states if len(state.declaration.candidates) > 1]
    if close := sum(not (sure and sure.separated) for sure in (s.certainty() for s in contested)):
        found.append(
            f"In {close} of the {count(len(contested), 'pair')} with several candidates, the "
            "selected one was not shown to be better than all the others."
        )
    return found


def _of_reads(read: Members) -> str:
    late = [
        m for m, state in read.items() if any(r.post_selection for r in state.results_on(FIRST))
    ]
    first = (
        "locked by SHA-256 before the ledger shows any read of a test set, and gave one result each"
    )
    if not late:
        return f"All selected models were {first}."
    if len(late) == len(read):
        return "A test set had been seen before these results, so all of them are post-selection."
    return (
        f"The results of {paper.named(late, list(read))} are post-selection, as a test set had "
        f"been seen before. The other selected models were {first}."
    )

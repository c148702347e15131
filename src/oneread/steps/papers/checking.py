"""`check` for a paper: each member's own check, and what the whole can cost."""

from oneread.platform.member import Member
from oneread.platform.values import Value
from oneread.reporting.views.paper import grouped
from oneread.steps import checking, drafting
from oneread.steps.checking import Checked
from oneread.steps.papers import declaring, reading
from oneread.steps.papers.session import PaperSession


class CheckedPaper(Value):
    paper: str
    methods: list[str]
    datasets: list[str]
    trials: int
    cells: dict[str, int]
    """As in a study's check, summed over the members."""
    budgets: dict[str, int]
    """By method, how many settings it may try on each data set."""
    warnings: list[str]
    edits: list[str]
    members: dict[str, Checked]
    """By their names as studies."""


def check(paper: PaperSession, target_units: bool) -> CheckedPaper:
    members = paper.chosen()
    declaring.require_sound(paper, members, unsealed=not target_units)
    headlines = declaring.headlines(paper)
    checked = {member: checking.check(paper.of(member), target_units) for member in members}
    budgets = {
        member.method: (one.trials or one.candidates)
        + (paper.of(member).file.settings.explored or 0)
        for member, one in checked.items()
    }
    warnings = []
    if len(set(budgets.values())) > 1:
        each = ", ".join(f"{method} {number:,}" for method, number in budgets.items())
        warnings.append(
            f"The tuning budgets are unequal. Settings tried on each data set: {each}. A method "
            "that is tuned less may lose for that reason alone, so every table will say it."
        )
    if any(None in (one.metric, one.higher) for one in headlines.values()):
        warnings.append(
            "The score does not say which metric the table shows, or which way it is better. "
            "Name it, as in `headline: {accuracy: higher}`."
        )
    warnings += reading.leaks(_marks(paper, members))
    warnings += grouped({member: one.warnings for member, one in checked.items()})
    edits = [f"{m}: dropped" for m in paper.record().members if m not in paper.file.members]
    for member, one in checked.items():
        is_frozen = bool(paper.of(member).state().evaluations)
        edits += [f"{member}: {e}" for e in one.edits if not (is_frozen and e.startswith("code:"))]
    return CheckedPaper(
        paper=paper.name,
        methods=list(budgets),
        datasets=list(dict.fromkeys(member.dataset for member in members)),
        trials=sum(one.trials or 0 for one in checked.values()),
        cells={
            key: sum(one.cells[key] for one in checked.values())
            for key in ("least", "most", "gate")
        },
        budgets=budgets,
        warnings=warnings,
        edits=edits,
        members={member.study: one for member, one in checked.items()},
    )


def _marks(paper: PaperSession, members: list[Member]) -> dict[str, reading.Marks]:
    found = {}
    for member in {member.dataset: member for member in members}.values():
        draft = drafting.draft(paper.of(member), unsealed=True)
        seen = [draft.source, *([draft.validation.inventory] if draft.validation else [])]
        found[member.dataset] = reading.Marks.of(
            seen, [t.inventory for t in draft.targets.values()]
        )
    return found

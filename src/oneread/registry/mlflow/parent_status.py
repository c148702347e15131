"""A parent run's status and duration, which follow its cells and are not on the record."""

from oneread.protocol.declaration import TUNE
from oneread.protocol.score import why_left_out
from oneread.protocol.state import Arm, State
from oneread.registry.ledger.transaction import Writing

STATUSES = ("SCHEDULED", "FAILED", "FINISHED")
"""Never RUNNING, which would count a parent among the cells that train."""
_AT_ONCE = 500


def settle(tx: Writing, state: State, arm: Arm) -> None:
    """Failed while any cell stands failed, or if none gave a valid result. Scheduled while one is
    training or was killed. It lasts as long as its cells' last attempts together."""
    group, name, inputs = arm
    if group == TUNE:  # a trial that fails leaves nothing to mend
        return
    seeds = state.declaration.seeds
    most = next((c.seeds for c in state.all_comparisons if c.group == group), seeds.max)
    statuses, duration, results = set(), 0, []
    for start in range(0, most, _AT_ONCE):
        numbers = seeds.numbers(most)[start : start + _AT_ONCE]
        cells = [state.run_id(group, name, seed, inputs) for seed in numbers]
        query = "SELECT status, start_time, end_time FROM runs WHERE run_uuid IN ({})"
        found = tx.sql(query.format(", ".join("?" * len(cells))), *cells).all()
        results += [state.results.get((group, name, seed, inputs)) for seed in numbers]
        statuses |= {cell.status for cell in found}
        duration += sum(cell.end_time - cell.start_time for cell in found if cell.end_time)
        if not found:  # seeds are begun in order
            break
    score = state.declaration.score_of(group)
    status = "FINISHED" if statuses == {"FINISHED"} else "SCHEDULED"
    is_valid = any(why_left_out(result.row, score) is None for result in results if result)
    if "FAILED" in statuses or (status == "FINISHED" and not is_valid):
        status = "FAILED"
    update = "UPDATE runs SET status = ?, end_time = start_time + ? WHERE run_uuid = ?"
    tx.sql(update, status, duration, state.run_id(*arm))


def reopen(tx: Writing, state: State, arm: Arm) -> None:
    """Another of its cells has begun."""
    update = "UPDATE runs SET status = 'SCHEDULED' WHERE run_uuid = ? AND status = 'FINISHED'"
    tx.sql(update, state.run_id(*arm))

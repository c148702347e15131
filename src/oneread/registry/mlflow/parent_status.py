"""A parent run's status and duration, which follow its cells and are not on the record."""

import sqlalchemy as sa

from oneread.protocol.state import Arm, State
from oneread.registry.ledger.transaction import Writing
from oneread.registry.mlflow import tables

STATUSES = ("SCHEDULED", "FAILED", "FINISHED")
"""Never RUNNING, which would count a parent among the cells that train."""
_AT_ONCE = 500


def settle(tx: Writing, state: State, arm: Arm) -> None:
    """Failed while any cell stands failed, and as long as its cells' last attempts together."""
    group, name, inputs = arm
    seeds = state.declaration.seeds
    most = next((c.seeds for c in state.all_comparisons if c.group == group), seeds.max)
    run, statuses, duration = tables.runs.c, set(), 0
    for start in range(0, most, _AT_ONCE):
        numbers = seeds.numbers(most)[start : start + _AT_ONCE]
        cells = [state.run_id(group, name, seed, inputs) for seed in numbers]
        query = sa.select(run.status, run.start_time, run.end_time).where(run.run_uuid.in_(cells))
        found = tx.connection.execute(query).all()
        statuses |= {cell.status for cell in found}
        duration += sum(cell.end_time - cell.start_time for cell in found if cell.end_time)
        if not found:  # seeds are begun in order
            break
    status = next((word for word in ("FAILED", "FINISHED") if word in statuses), "SCHEDULED")
    parent = tables.runs.update().where(run.run_uuid == state.run_id(*arm))
    tx.connection.execute(parent.values(status=status, end_time=run.start_time + duration))

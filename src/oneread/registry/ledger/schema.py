"""oneread's own tables."""

import sqlalchemy as sa

REVISION = "0002"
"""The newest of `migrations/versions`."""
VERSION_TABLE = "oneread_version"


def table(name: str, columns: str, **typed: type[sa.types.TypeEngine[bool]]) -> sa.TableClause:
    described: list[sa.ColumnClause[object]] = [sa.column(column) for column in columns.split()]
    return sa.table(name, *described, *(sa.column(column, t) for column, t in typed.items()))


ledger = table("oneread_ledger", "seq study kind key text private hash")
head = table("oneread_head", "seq hash writing")
blobs = table("oneread_blobs", "id content")
frozen = table("oneread_frozen", "kind id")
leases = table("oneread_leases", "study token holder expires")

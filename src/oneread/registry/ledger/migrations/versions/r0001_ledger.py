"""The ledger and what supports it."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "oneread_ledger",
        sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("study", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        # Set on what may happen once, such as a cell's result: the last word in any race.
        sa.Column("key", sa.Text, unique=True),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("private", sa.Text, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
    )
    op.create_index("oneread_ledger_study", "oneread_ledger", ["study", "seq"])
    op.create_index("oneread_ledger_kind", "oneread_ledger", ["kind"])
    head = op.create_table(
        "oneread_head",
        sa.Column("seq", sa.Integer, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("writing", sa.Integer, nullable=False),
    )
    op.bulk_insert(head, [{"seq": 0, "hash": "0" * 64, "writing": 0}])
    op.create_table(
        "oneread_blobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("content", sa.Text, nullable=False),
    )
    op.create_table(
        "oneread_frozen",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
    )
    op.create_table(
        "oneread_leases",
        sa.Column("study", sa.Text, primary_key=True),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
    )

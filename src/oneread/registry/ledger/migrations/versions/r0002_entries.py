"""No table changes, but the entries gain kinds, fields and run digests that format 0001 lacks.

The number keeps an older oneread from misreading them. Entries that are there stay as they are.
"""

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    pass

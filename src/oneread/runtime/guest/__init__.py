"""What runs inside the task's own interpreter: Python 3.9 or later, and the standard library alone.

The package is copied there as `oneread_guest`. So it imports itself relatively and, of oneread,
only `oneread.task` and `oneread.errors`.
"""

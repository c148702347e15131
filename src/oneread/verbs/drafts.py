"""The verb that drafts a study from a script or an exploration."""

from oneread.steps.init.study_writer import Origins, write

__all__ = ["Origins", "write"]

"""Running a stranger's code: no network, no files but those that it is given, and limits."""

"""A space on disk: the page tree and the delta log, in one SQLite file."""

"""The versions of the package and of the run folder it writes."""

__version__ = "0.1.0"

FORMAT = 1

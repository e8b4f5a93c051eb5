"""What `findings` keeps of a run's logs. It is JSON data, so that it can be cached."""

from typing import NamedTuple, TypedDict

from steplog.analysis.finding import Kind, Severity


class Note(NamedTuple):
    """A finding without its run. `text` lacks the full stop, so that a clause can be added."""

    kind: Kind
    severity: Severity
    key: str | None
    step: int | None
    text: str

    def adding(self, clause: str) -> "Note":
        return self._replace(text=self.text + clause)


class Rhythm(TypedDict):
    """The seconds between a journal's records, and the Unix time of the last one."""

    records: int
    usual: float
    longest: float
    last: float | None


class Digest(TypedDict):
    notes: list[Note]
    rhythm: Rhythm | None
    reached: list[int | None]
    """The last training step of each attempt."""
    ranks: dict[str, int | None]
    """The last step of each rank, if several have journals."""

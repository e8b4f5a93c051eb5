"""The `sinks/*.state.json` files of steplog's first release, read as today's cursors.

They are never written. A sink's own file held its state, and a destination's file a *mark*: the
`seq` of the last record that it had, and the attempt that sent it. W&B's held one for each session.
"""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steplog.delivery.position import Position
from steplog.journal import files
from steplog.journal.feed import Cursor, Source, counted


@dataclass(frozen=True)
class ReleasedState:
    """That of the sink `name`, whose cursor file holds `cursor`."""

    source: Source
    folder: Path
    name: str
    cursor: Position

    def of_sink(self) -> dict[str, Any]:
        """The state that goes with the sink's cursor."""
        state, last_seq = self._read(self.name), self.cursor.seq - 1
        if state.get("seq", last_seq) != last_seq:  # TensorBoard's, of another moment
            return {}
        sessions = self._sessions(destination := str(state.get("destination")))
        if sessions and (last := sessions[-1])["seq"] == self.cursor.place.seq - 1:
            state |= {"finished": last["state"], "rows": last["step"]}
        return state | self.of_destination(destination)

    def of_destination(self, destination: str) -> dict[str, Any]:
        """W&B's offline files, or MLflow's numbers of changed parameters."""
        if sessions := self._sessions(destination):
            return {"files": [each["file"] for each in sessions]}
        return {key: value for key, value in self._read(destination).items() if key == "versions"}

    def position(self, destination: str, rows: int | None = None) -> Position | None:
        """Where a destination's mark is. W&B's follows from the step that its `rows` reach."""
        seq, attempt = self._mark(destination, rows)
        if type(seq) is not int or type(attempt) is not int:
            return None
        cursor, source = self.cursor, self.source
        is_past_cursor = cursor.place.seq <= seq + 1 and cursor.attempt <= attempt
        if is_past_cursor and cursor.place.seq == seq + 1:
            return cursor
        gaps = self._counted_gaps(destination, attempt)

        def is_held(place: Cursor) -> bool:
            return place.seq + sum(n for offset, n in gaps if offset < place.metrics) <= seq + 1

        start = cursor.recovered(source).place if is_past_cursor and not gaps else Cursor()
        return Position.at(source, Position(start, attempt).skip(source, is_held), attempt, 0)

    def _mark(self, destination: str, rows: int | None) -> tuple[Any, Any]:
        if rows is None:
            saved = self._read(destination)
            return saved.get("seq"), saved.get("attempt")
        # An entry is a session's first row or, if it has a `state`, its confirmed finish.
        for entry in reversed(self._sessions(destination)):
            if entry["state"] and rows >= entry["step"]:
                return entry["seq"], entry["attempt"]
            if not entry["state"] and rows > entry["step"]:
                return entry["seq"] + rows - 1 - entry["step"], entry["attempt"]
        return None, None

    def _counted_gaps(self, destination: str, attempt: int) -> list[tuple[int, int]]:
        """The offset of each gap, and how many of its records a mark of `attempt` counts.

        That release numbered a gap's records only for a sink that got them. Behind the cursor, its
        `seq` tells how many those were. Beyond it, the gap's own attempt counted them all.
        """
        events, place = files.read_objects(self.folder / files.EVENTS), self.cursor.place
        if not (gaps := [e for e in events if e.get("type") == "gap" and "lost" not in e]):
            return []
        kind = self.name.partition("-")[0]
        starts = [e for e in events if any(s.startswith(kind) for s in e.get("sinks", ()))]
        fed = {each["attempt"] for each in self._sessions(destination) or starts}
        spare, sizes = place.seq - counted(self.source, place).seq, []
        for gap in reversed(gaps):
            offset, size = gap["offset"], gap["records"] if gap["attempt"] in fed else 0
            if offset < place.metrics or (place.seq and gap["attempt"] != attempt):
                size = max(0, min(size, spare)) if offset <= place.metrics else 0
            spare -= size if offset <= place.metrics else 0
            sizes.append((offset, size))
        return sizes

    def _read(self, name: str) -> dict[str, Any]:
        return files.read_json(self.folder / files.SINKS / f"{name}.state.json") or {}

    def _sessions(self, destination: str) -> list[dict[str, Any]]:
        fields = ("step", "seq", "attempt", "file", "state")
        with contextlib.suppress(KeyError, TypeError):
            return [{f: each[f] for f in fields} for each in self._read(destination)["entries"]]
        return []

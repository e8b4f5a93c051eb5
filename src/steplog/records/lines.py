"""The lines of a journal: the envelope around a record's fields, and records read back."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from types import MappingProxyType
from typing import Any

import orjson

from steplog.records.media import Locate, unpack
from steplog.records.names import series_name
from steplog.records.types import (
    AlertRecord,
    ConfigRecord,
    EndRecord,
    MetricRecord,
    Record,
    ResumeRecord,
    RewindRecord,
)

_METRIC_LINE = b'%b%d,%b,"timestamp":"%b%06d+00:00","elapsed":%d.%06d}\n'


def timestamp(seconds: float) -> str:
    """Unix time as it stands in a run's files."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def unix_time(text: str) -> float:
    """The inverse of `timestamp`. A time without an offset is local."""
    return datetime.fromisoformat(text).timestamp()


def metric_head(kind: str) -> bytes:
    """The start of every line of this stored kind."""
    return b'{"type":%b,"step":' % orjson.dumps(kind)


class Envelope:
    """Stamps lines with the time of day and with active time, which goes on from `elapsed`."""

    def __init__(
        self,
        elapsed: float = 0.0,
        wall_ns: Callable[[], int] = time.time_ns,
        monotonic_ns: Callable[[], int] = time.monotonic_ns,
    ) -> None:
        self._wall_ns = wall_ns
        self._monotonic_ns = monotonic_ns
        self._origin_ns = monotonic_ns() - round(elapsed * 1e6) * 1000
        self._second = (-(10**6), b"")  # the active time at which it began, and its text
        self.last_metric_us = 0
        """The active time of the newest metric line, in microseconds."""

    def elapsed(self) -> float:
        """Active seconds so far."""
        return (self._monotonic_ns() - self._origin_ns) // 1000 / 1e6

    def line(self, fields: Mapping[str, Any]) -> bytes:
        """Any line: `fields`, then the two times."""
        stamped = {
            **fields,
            "timestamp": timestamp(self._wall_ns() / 1e9),
            "elapsed": self.elapsed(),
        }
        return orjson.dumps(stamped, option=orjson.OPT_APPEND_NEWLINE)

    def metric_line(self, head: bytes, step: int, fields: bytes) -> bytes:
        """A metric line around `fields`, which is a JSON object.

        This runs for every record, so it splices bytes, and asks the time of day once a second.
        """
        self.last_metric_us = us = (self._monotonic_ns() - self._origin_ns) // 1000
        began, second = self._second
        if us - began > 999_999:
            seconds, micro = divmod(self._wall_ns() // 1000, 1_000_000)
            began, second = self._second = us - micro, timestamp(seconds)[:20].encode()
        line = _METRIC_LINE % (
            head, step, fields[1:-1], second, us - began, us // 1_000_000, us % 1_000_000
        )  # fmt: skip
        return line if fields != b"{}" else b",".join(line.rsplit(b",,", 1))


class Decoder:
    """Turns the lines of one journal into records. Raises ValueError for a damaged line."""

    def __init__(self, locate: Locate) -> None:
        self._locate = locate

    def record(self, line: bytes, seq: int) -> Record:
        """A line of `metrics.jsonl`."""
        try:
            fields = orjson.loads(line)
            kind = fields.pop("type")
            stamp = seq, unix_time(fields.pop("timestamp")), float(fields.pop("elapsed"))
            if kind == "config":
                return ConfigRecord(*stamp, MappingProxyType(fields["config"]))
            if kind == "resume":
                return ResumeRecord(*stamp, _whole(fields["attempt"]))
            step = _whole(fields.pop("step"))
            if kind == "rewind":
                return RewindRecord(*stamp, step)
            if line.find(b"{", 1) > 0:
                fields = self._unnest(fields)
            if kind != "train":
                fields = {series_name(kind, key): value for key, value in fields.items()}
            return MetricRecord(*stamp, str(kind), step, MappingProxyType(fields))
        except KeyError as error:
            raise ValueError(f"the field {error} is missing") from None
        except (TypeError, AttributeError, OverflowError) as error:
            raise ValueError(f"not a record ({error})") from None

    def _unnest(self, fields: dict[str, Any]) -> dict[str, Any]:
        nonfinite = fields.pop("_nonfinite", {})
        values = {}
        for key, value in fields.items():
            if not isinstance(value, dict):
                values[key] = float(nonfinite[key]) if key in nonfinite else value
            elif "_type" in value and (media := unpack(value, self._locate)) is not None:
                values[key] = media
        return values


def event_record(event: Mapping[str, Any], seq: int) -> Record:
    """The record for an `alert` or `end` line of `events.jsonl`."""
    stamp = seq, unix_time(event["timestamp"]), event["elapsed"]
    if event["type"] == "alert":
        return AlertRecord(*stamp, event.get("step"), event.get("message", ""))
    return EndRecord(*stamp, event.get("state", "finished"))


def _whole(value: Any) -> int:
    if type(value) is not int or value >= 2**63:
        raise TypeError(f"{value!r:.40} is not a whole number")
    return value

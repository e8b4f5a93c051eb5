"""steplog's own journal, as a log."""

from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from steplog.journal import files
from steplog.read.lines import TOO_LONG, chunks
from steplog.read.log import Log
from steplog.records.config import merge
from steplog.records.decode import Decoder
from steplog.records.media import Media, unpack
from steplog.records.names import series_name
from steplog.records.types import ConfigRecord, MetricRecord, ResumeRecord, RewindRecord

if TYPE_CHECKING:
    from steplog.read.formats.journal.bulk import Parsed
    from steplog.read.store.builder import Builder

_AHEAD = 2


class JournalLog(Log):
    """`path` is the journal's folder. A record's `seq` is its line's number, from 0."""

    format = "steplog"
    appendable = True

    def files(self) -> list[Path]:
        return [self.path / files.METRICS]

    def read(self, into: "Builder") -> None:
        (path,), manifest, state = self.files(), into.manifest, into.state
        decoder = Decoder(self.path.joinpath, state.get("step", -1))
        for parsed, end in _parsed(path, into.offsets.get(str(path), 0)):
            first = manifest.seq
            if parsed is None:
                into.damage(path, f"line {first + 1}", TOO_LONG)
            else:
                for index, values in parsed.tables:
                    into.add_table(index.with_columns(index["seq"] + first), values)
                for number, line in parsed.rest:
                    manifest.seq = first + number
                    try:
                        _add(into, decoder, line.removeprefix(BOM_UTF8))
                    except ValueError as fault:
                        if line.strip():
                            into.damage(path, f"line {first + number + 1}", str(fault))
            manifest.seq = first + (parsed.lines if parsed else 1)
            into.offsets[str(path)], state["step"] = end, decoder.step

    def unpack(self, fields: Mapping[str, Any]) -> Any:
        return unpack(fields, self.path.joinpath)


def _parsed(path: Path, offset: int) -> Iterator[tuple["Parsed | None", int]]:
    """Each chunk in order. Polars releases the GIL, so the next ones are parsed meanwhile."""
    from concurrent.futures import ThreadPoolExecutor

    from steplog.read.formats.journal import bulk

    with ThreadPoolExecutor(_AHEAD) as pool:
        queue = deque()  # type: ignore[var-annotated]
        for chunk, end in chunks(path, offset):
            queue.append((chunk and pool.submit(bulk.parse, chunk), end))
            if len(queue) > _AHEAD:
                job, end = queue.popleft()
                yield job and job.result(), end
        for job, end in queue:
            yield job and job.result(), end


def _add(into: "Builder", decoder: Decoder, line: bytes) -> None:
    record = decoder.record(line, 0)
    if isinstance(record, MetricRecord):
        values, kind = record.values, record.kind
        if b'"_type"' in line:  # media are kept as they stand in the line, and unpacked when asked
            stored = {series_name(kind, key): value for key, value in orjson.loads(line).items()}
            values = {k: stored[k] if isinstance(v, Media) else v for k, v in values.items()}
        train = kind == "train"
        into.add(record.step, values, time=record.time, elapsed=record.elapsed, train=train)
    elif isinstance(record, ConfigRecord):
        into.manifest.config = merge(into.manifest.config, record.config)
    elif isinstance(record, RewindRecord):
        into.rewind(record.step)
    elif isinstance(record, ResumeRecord):
        into.resume(record.attempt)
        into.manifest.marks[-1]["config"] = into.manifest.config

import os
import shutil

import pytest
from support import points

import steplog
from steplog.read import cache, lines
from steplog.read.formats.journal import bulk
from steplog.read.places import cache_folder
from steplog.read.store import blocks


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STEPLOG_CACHE_DIR", str(tmp_path / ".cache"))


@pytest.fixture
def parsed(monkeypatch):
    """The sizes of the chunks that were parsed."""
    sizes, parse = [], bulk.parse
    monkeypatch.setattr(bulk, "parse", lambda *a: sizes.append(len(a[0])) or parse(*a))
    return sizes


def fill(run, value, count=3000):
    for _ in range(count):
        run.log({"x": value})
    run.log({"note": "hi"})
    return run.dir / "metrics.jsonl"


def values(folder):
    return [value for _, value in points(folder, "x")]


def test_a_second_reading_parses_nothing_and_a_grown_file_only_its_new_part(start, parsed):
    journal = fill(run := start(), 1.5)
    view = steplog.load_run(run.dir)
    assert (view.series("x").height, sum(parsed)) == (3000, journal.stat().st_size)
    assert list(cache_folder().rglob("*.parquet"))
    assert (values(run.dir), sum(parsed)) == ([1.5] * 3000, journal.stat().st_size)
    assert steplog.load_run(run.dir).objects("note") == {3000: "hi"}
    run.rewind(9)
    run.log({"x": 2})
    assert view.series("x").height == 3000
    view.refresh()
    assert (view.series("x")["value"].to_list(), view.summary) == ([1.5] * 10 + [2], {"x": 2})
    assert sum(parsed) == journal.stat().st_size
    assert values(run.dir) == [1.5] * 10 + [2]


def test_half_a_line_waits_for_its_other_half(start):
    with start() as run:
        journal = fill(run, 1.5)
    line = journal.read_bytes().splitlines(keepends=True)[0].replace(b"1.5", b"7.5")
    view = steplog.load_run(run.dir)
    for half, first in ((line[:20], 1.5), (line[20:], 7.5)):
        with journal.open("ab") as file:
            file.write(half)
        view.refresh()
        assert view.series("x")["value"][0] == first


@pytest.mark.parametrize("change", ["replace", "rewrite", "longer", "truncate"])
def test_a_changed_file_is_noticed(start, change):
    with start() as run:
        journal = fill(run, 1.5)
    view = steplog.load_run(run.dir)
    assert view.series("x").height == 3000
    content, expected = journal.read_bytes().replace(b":1.5,", b":2.5,"), [2.5] * 3000
    if change == "truncate":
        os.truncate(journal, content.index(b"\n") + 1)
        expected = [1.5]
    elif change == "replace":
        journal.with_name("new").write_bytes(content)
        journal.with_name("new").replace(journal)
    else:
        journal.write_bytes(content + b"\n" * (change == "longer"))
    assert values(run.dir) == expected
    view.refresh()
    assert view.series("x")["value"].to_list() == expected


@pytest.mark.parametrize("harm", ["delete", "cut", "empty"])
def test_the_cache_can_be_deleted_or_damaged_even_while_in_use(start, harm):
    fill(run := start(), 1.5)
    values(run.dir)
    view = steplog.load_run(run.dir)
    assert view.keys == ["x", "note"]
    if harm == "delete":
        shutil.rmtree(cache_folder())
    for path in cache_folder().glob("*/*"):
        os.truncate(path, path.stat().st_size // 2 if harm == "cut" else 0)
    assert view.series("x")["value"].to_list() == values(run.dir) == [1.5] * 3000


def test_a_cache_that_cannot_be_written_costs_nothing(start, tmp_path, monkeypatch, warnings):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STEPLOG_CACHE_DIR", str(tmp_path / "file/cache"))
    fill(run := start(), 1.5)
    assert (steplog.load_run(run.dir).summary, warnings()) == ({"x": 1.5}, [])


def test_old_entries_are_removed_and_nothing_else(start):
    fill(run := start(), 1.5)
    old, other = cache.make_entry(run.dir / "gone"), cache_folder() / "log-mine"
    other.mkdir()
    for path in (old, other, cache_folder() / ".pruned"):
        os.utime(path, (0, 0))
    values(run.dir)
    assert (old.exists(), other.exists()) == (False, True)


def test_a_finished_runs_row_comes_from_its_summary_alone(start, tmp_path, parsed):
    with start() as run:
        run.log({"loss": 2.0})
        run.log({"loss": 3.0})
    (view,) = steplog.load(tmp_path)
    found = view.summary, view.best("loss"), view.config, view.step, view.total_steps
    assert (found, parsed) == (({"loss": 3.0}, (0, 2.0), {}, 1, None), [])


@pytest.mark.parametrize("chunk", [1, 5, 100])
def test_chunks_are_whole_lines_and_a_long_one_is_left_out(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(lines, "_CHUNK", min(chunk, 10))
    monkeypatch.setattr(lines, "_BLOCK", chunk)
    monkeypatch.setattr(lines, "MAX_LINE", 10)
    (tmp_path / "f").write_bytes(b"a\nbb\n" + b"x" * 30 + b"\n\nccc\ntorn")
    found = list(lines.chunks(tmp_path / "f"))
    assert b"".join(part or b"?\n" for part, _ in found) == b"a\nbb\n?\n\nccc\n"
    assert found[-1][1] == 41


def test_a_cached_run_of_2000_keys_opens_its_file_a_few_times(start, monkeypatch):
    with start() as run:
        for step in range(100):
            run.log({f"k{number}": step + 0.5 for number in range(2000)})
    cold, reads, read = steplog.load_run(run.dir).history(), [], blocks.read_parquet
    monkeypatch.setattr(blocks, "read_parquet", lambda *a: reads.append(a) or read(*a))
    assert steplog.load_run(run.dir).history().equals(cold)
    assert 0 < len(reads) < 10

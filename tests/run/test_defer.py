"""The order of deferred records, on the CPU. The fault is a device that has not finished."""

import math
import time

import pytest
import torch
from support import Collector, eventually, lines, points

from steplog.records import arrays, transfer
from steplog.run import deferred


class Event:
    def __init__(self):
        self.done, self.error = False, None

    def query(self):
        if self.error:
            raise self.error
        return self.done


@pytest.fixture
def copies(monkeypatch):
    """The events of the copies that were started. Each finishes when the test says so."""
    events = []

    def start_copy(tensor):
        events.append(Event())
        return tensor, events[-1]

    monkeypatch.setattr(arrays, "is_device_scalar", arrays.is_tensor)
    monkeypatch.setattr(transfer, "start_copy", start_copy)
    return events


def test_records_keep_their_order_step_and_time(start, copies):
    run = start(defer=True, strict=True, sinks=[sink := Collector()])
    run.log({"x": torch.tensor(0.0), "y": torch.tensor([0.5]), "plain": 7})
    run.log({"x": 1.0})
    run.log({"x": torch.tensor(math.nan)})
    assert (len(copies), run.step, lines(run.dir)) == (2, 2, [])
    copies[1].done = True
    assert (run.flush(0.2), lines(run.dir)) == (False, [])
    copies[0].done = True
    assert run.flush()
    first, second, third = lines(run.dir)
    assert (first["x"], first["y"], first["plain"], second["x"]) == (0.0, 0.5, 7, 1.0)
    assert (third["_nonfinite"], sink.steps) == ({"x": "nan"}, [0, 1, 2])
    assert first["elapsed"] <= second["elapsed"] <= third["elapsed"]


def test_a_change_after_log_is_not_seen(start, copies):
    run, value = start(defer=True), torch.tensor(2**60 + 1)
    run.log({"x": value})
    value += 1
    copies[0].done = True
    eventually(lambda: lines(run.dir))  # with no further call
    assert points(run.dir, "x") == [(0, 2**60 + 1)]


def test_a_rewind_comes_after_the_records_that_it_hides(start, copies):
    run = start(defer=True)
    run.log({"x": 0.0})
    run.log({"x": torch.tensor(1.0)})
    done_at = time.monotonic() + 0.05
    copies[0].query = lambda: time.monotonic() > done_at
    run.rewind(0)
    assert [line["type"] for line in lines(run.dir)] == ["train", "train", "rewind"]


@pytest.mark.parametrize("error", [None, RuntimeError("CUDA error: launch failure")])
def test_a_device_that_hangs_or_fails_costs_only_its_values(start, copies, warnings, error):
    run = start(defer=True)
    run.log({"x": torch.tensor(1.0), "lr": 0.1})
    run.log({"lr": 0.2})
    copies[0].error = error
    run.close(timeout=0.2)
    assert points(run.dir, "lr") == [(0, 0.1), (1, 0.2)]
    assert ("launch failure" if error else "has not finished") in warnings()[0]


def test_the_queue_behind_a_hung_device_is_bounded(start, copies, monkeypatch):
    monkeypatch.setattr(deferred, "MAX_RECORDS", 10)
    run = start(defer=True)
    run.log({"x": torch.tensor(1.0)})
    for _ in range(10):
        run.log({"lr": 0.1})
    assert [line["step"] for line in lines(run.dir)] == list(range(11))


def test_without_defer_the_record_is_written_at_once(start, copies):
    run = start()
    run.log({"x": torch.tensor(1.0), "n": torch.tensor([3])})
    assert (copies, lines(run.dir)[0]["x"], lines(run.dir)[0]["n"]) == ([], 1.0, 3)


@pytest.fixture
def pool():
    """A pool of ordinary memory, and the sizes of the blocks that it has asked for."""
    blocks = []

    def allocate(size):
        blocks.append(size)
        return torch.empty(size, dtype=torch.uint8)

    return transfer.Pool(allocate), blocks


def test_many_copies_in_flight_share_one_block_and_keep_their_values(pool):
    tensors = [torch.full([2, 3], n, dtype=(torch.int64, torch.half)[n % 2]) for n in range(500)]
    with torch.inference_mode():
        pool[0].lend(tensors[0], Event())
    copied = [pool[0].lend(tensor, Event()).copy_(tensor) for tensor in tensors]
    assert all(map(torch.equal, copied, tensors))
    assert len(pool[1]) == 1


@pytest.mark.parametrize(("held", "done"), [(False, True), (True, True), (False, False)])
def test_a_slice_is_lent_again_only_when_it_is_dropped_and_its_copy_is_done(pool, held, done):
    like, event, places, kept = torch.empty(2**14), Event(), set(), []
    event.done = done
    for _ in range(40):
        host = pool[0].lend(like, event)
        places.add(host.data_ptr())
        kept += [host] if held else []
    assert (len(places), len(pool[1])) == ((8, 1) if done and not held else (40, 5))

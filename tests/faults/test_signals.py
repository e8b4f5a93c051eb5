"""An exception from the user's signal handler belongs to the training loop."""

import errno
import functools
import os
import signal

import pytest
from support import Collector, lines

NUMBER = signal.SIGTERM


def plain(number, frame):
    del number, frame
    raise OSError(errno.ETIMEDOUT, "stop")


def uninstalls_itself(*arguments):
    signal.signal(NUMBER, signal.SIG_IGN)
    raise TimeoutError("stop")


class Handler:
    def __call__(self, *arguments):
        del arguments
        raise TimeoutError("stop")


@pytest.fixture(
    params=[plain, functools.partial(plain), Handler(), Handler().__call__, uninstalls_itself]
)
def handler(request):
    before = signal.signal(NUMBER, request.param)
    yield
    signal.signal(NUMBER, before)


def interrupt(*_):
    signal.raise_signal(NUMBER)


class Number(float):
    __float__ = interrupt


class Nested(dict):
    __getitem__ = interrupt


class Key:
    __str__ = interrupt


@pytest.mark.parametrize(
    ("method", "argument"),
    [
        ("log", {"x": Number()}),
        ("log", {"x": Nested(a=1)}),
        ("log", {Key(): 1}),
        ("log_config", {"x": Key()}),
    ],
)
def test_a_handlers_exception_is_not_taken_for_a_bad_value(start, handler, method, argument):
    with pytest.raises(TimeoutError, match="stop"):
        getattr(start(), method)(argument)


@pytest.mark.parametrize("written", [False, True])
def test_a_handlers_exception_is_not_taken_for_a_disk_error(
    start, handler, monkeypatch, warnings, written
):
    run, write = start(sinks=[sink := Collector()]), os.write
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", lambda fd, data: interrupt(written and write(fd, data)))
        with pytest.raises(TimeoutError, match="stop"):
            run.log({"x": 1})
    run.log({"x": 1})
    assert run.flush()
    steps = [0, 1] if written else [1]
    assert ([line["step"] for line in lines(run.dir)], sink.steps, warnings()) == (steps, steps, [])


def test_a_bad_value_logged_from_a_handler_still_costs_only_its_key(start):
    class Broken(float):
        def __float__(self):
            raise TimeoutError

    run = start()
    before = signal.signal(NUMBER, lambda *_: run.log({"bad": Broken(), "x": 1}))
    try:
        interrupt()
    finally:
        signal.signal(NUMBER, before)
    assert lines(run.dir)[0]["x"] == 1

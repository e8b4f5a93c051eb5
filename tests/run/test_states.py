import asyncio
import bdb
import sys
import types

import pytest

import steplog


class TrialPruned(Exception):  # noqa: N818 - Optuna's name
    pass


@pytest.mark.parametrize("stop", [TrialPruned, asyncio.CancelledError, bdb.BdbQuit])
def test_a_stop_on_purpose_is_an_interruption_with_its_reason(start, monkeypatch, warnings, stop):
    optuna = types.SimpleNamespace(TrialPruned=TrialPruned)
    monkeypatch.setitem(sys.modules, "optuna.exceptions", optuna)
    with pytest.raises(stop), start() as run:
        raise stop("below the median")
    (attempt,) = steplog.load_run(run.dir).attempts
    assert (attempt.state, warnings()) == ("interrupted", [])
    assert attempt.traceback.endswith(f"{stop.__name__}: below the median\n")

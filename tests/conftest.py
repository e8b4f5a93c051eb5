import os

import pytest
from hypothesis import settings

import steplog

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

INHERITED = ("STEPLOG_", "TENSORBOARD_", "SLURM_", "OMPI_", "PMI_", "MV2_", "NO_COLOR")
RANK_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in os.environ:
        if name.startswith(INHERITED) or name in RANK_VARIABLES:
            monkeypatch.delenv(name)


@pytest.fixture
def start(tmp_path):
    """Opens quiet runs below `tmp_path`, and closes them after the test."""
    runs = []

    def open_run(**arguments):
        defaults = {"name": "run", "progress": None, "system": False}
        runs.append(steplog.init(tmp_path, **defaults | arguments))
        return runs[-1]

    yield open_run
    for run in runs:
        run.close(timeout=1)


@pytest.fixture
def warnings(caplog):
    """Gives steplog's warnings so far."""
    return lambda: [r.getMessage() for r in caplog.records if r.name == "steplog"]

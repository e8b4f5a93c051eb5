"""For the tests that open many runs, and wait for their sinks."""

import pytest


@pytest.fixture(autouse=True)
def haste(clean_environment, monkeypatch):
    """Asking git takes half of an `init`, and a sink's pauses are made for a long job."""
    monkeypatch.setenv("STEPLOG_GIT_HASH", "0" * 40)
    monkeypatch.setattr("steplog.delivery.feeder.POLL_EVERY", 0.05)
    monkeypatch.setattr("steplog.delivery.feeder._HURRIED_RETRIES", (0.01, 0.02, 0.05, 0.1))

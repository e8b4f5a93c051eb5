"""The public names. A program written against a release must keep working, so these only grow."""

import importlib

import pytest

PUBLIC = {
    "steplog": """Histogram Image Mean Run RunSet RunView Sink SteplogError Table Text Throughput
        __version__ init load load_run reduce setup_logging sync""",
    "steplog.sinks": """AlertRecord ConfigRecord DLLoggerSink EndRecord MLflowSink MetricRecord
        Record ResumeRecord RewindRecord RunInfo Sink TensorBoardSink WandBSink WebhookSink""",
    "steplog.testing": "MemorySink",
    "steplog.integrations.lightning": "SteplogLogger SteplogProgress",
    "steplog.integrations.transformers": "SteplogCallback",
    "steplog.integrations.accelerate": "SteplogTracker",
}
MEMBERS = {
    "Run": """alert close define dir flush is_main log log_config name rewind step track watch""",
    "RunSet": "count filter index table",
    "RunView": """alerts attempts best config damage dir findings goal history keys last objects
        ranks refresh series state step summary system tags total_steps""",
    "Mean": "pop update value weight",
    "Throughput": "paused rates update",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_module_exports_exactly_its_public_names(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    assert all(hasattr(module, each) for each in module.__all__)


@pytest.mark.parametrize("name", MEMBERS)
def test_a_class_has_exactly_its_public_members(name):
    members = dir(getattr(importlib.import_module("steplog"), name))
    assert [each for each in members if not each.startswith("_")] == MEMBERS[name].split()

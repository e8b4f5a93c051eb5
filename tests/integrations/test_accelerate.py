import numpy as np
import pytest
from support import points
from trainings import accelerate_loop

import steplog
from steplog.integrations.accelerate import SteplogTracker


def train(folder, steps, mark, restore=False):
    tracker = SteplogTracker(folder / "runs", system=False)
    return accelerate_loop(folder, tracker, steps, mark, restore)


def test_a_training_is_logged(tmp_path):
    accelerator = train(tmp_path, range(5), 0)
    accelerator.log({"loss": 0.5}, step=4, log_kwargs={"steplog": {"kind": "val"}})
    accelerator.get_tracker("steplog").log_images({"seen": [np.eye(2)] * 2}, step=4)
    folder = accelerator.get_tracker("steplog", unwrap=True).dir
    accelerator.end_training()
    run = steplog.load_run(folder)
    assert (run.state, run.config) == ("finished", {"dtype": "torch.bfloat16", "layers": [1, None]})
    assert run.keys == ["loss", "mark", "val/loss", "seen/0", "seen/1"]
    assert run.summary["loss"] < points(folder, "loss")[0][1]


def test_load_state_continues_the_run_and_rewinds_it(tmp_path):
    train(tmp_path, range(9), 0).end_training()
    train(tmp_path, range(3, 5), 1, restore=True).end_training()
    (run,) = steplog.load(tmp_path / "runs")
    assert points(run.dir, "mark") == list(enumerate([0, 0, 0, 1, 1]))


def test_a_state_that_is_loaded_to_evaluate_it_hides_nothing(tmp_path):
    accelerator = train(tmp_path, range(9), 0)
    accelerator.load_state(tmp_path / "state")
    accelerator.log({"loss": 0.5}, log_kwargs={"steplog": {"kind": "test"}})
    accelerator.save_state(tmp_path / "state")
    accelerator.end_training()
    (run,) = steplog.load(tmp_path / "runs")
    assert (len(points(run.dir, "mark")), points(run.dir, "test/loss")) == (9, [(2, 0.5)])
    train(tmp_path, [3], 1, restore=True).end_training()  # the second save kept the step
    assert points(run.dir, "mark") == list(enumerate([0, 0, 0, 1]))


def test_all_ranks_is_refused():
    with pytest.raises(ValueError, match="rank 0 only"):
        SteplogTracker(ranks="all")

import subprocess
import sys

from stores import Offline, dllogger_records
from support import python

import steplog

CONFIG = """
lr: 1
run:
  _target_: steplog.init
  name: job
  tags: [sweep]
  progress: null
  total_steps: 1e3
  config: {lr: "${lr}"}
  sinks:
    - tensorboard
    - _target_: steplog.sinks.DLLoggerSink
      metadata: {loss: {unit: nat}}
    - _target_: steplog.sinks.WandBSink
      project: p
      tags: [more]
      id: null
"""
SCRIPT = """
import logging, hydra, steplog

@hydra.main(config_path=".", config_name="config", version_base="1.3")
def main(cfg):
    with hydra.utils.instantiate(cfg.run) as run:
        steplog.setup_logging(run)
        logging.getLogger("train").info("rate is %s", cfg.lr)
        run.log({"loss": cfg.lr})

main()
"""


def test_a_multirun_gives_one_run_a_job_with_its_own_sinks_and_log(tmp_path):
    (tmp_path / "config.yaml").write_text(CONFIG)
    (tmp_path / "train.py").write_text(SCRIPT)
    arguments = [sys.executable, "train.py", "--multirun", "lr=1,2"]
    result = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True)
    runs = steplog.load(tmp_path / "runs")
    assert [run.name for run in runs] == ["job", "job-2"]
    for lr, run in enumerate(runs, 1):
        assert (run.config, run.state, run.tags) == ({"lr": lr}, "finished", ["sweep"])
        assert dllogger_records(run.dir / "dllogger.json")[-1]["data"] == {"loss": lr}
        assert Offline(run.dir).points("loss") == [(0, lr)]
        assert (run.dir / "logs/rank0.log").read_text().count("rate is") == 1
        assert (result.stdout + result.stderr).count(f"rate is {lr}") == 1


def test_setup_logging_knows_its_rank_and_keeps_secrets(tmp_path):
    script = """
        import logging
        for rank in (0, 1):
            steplog.setup_logging(steplog.init(name="r", resume=True, rank=rank, progress=None))
            logging.info("quiet é")
            try:
                raise ValueError("password=" + "hunter2")
            except ValueError:
                logging.exception("loud --token abc")
    """
    console = python(script, tmp_path).stderr
    assert (console.count("quiet"), console.count("loud"), console.count("[rank 1]")) == (1, 2, 1)
    for rank in (0, 1):
        text = (tmp_path / f"runs/r/logs/rank{rank}.log").read_text()
        assert text.count("quiet é") == text.count("ValueError: password=[redacted]") == 1
        assert "abc" not in text + console

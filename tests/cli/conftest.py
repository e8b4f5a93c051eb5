import json
import logging
import math

import numpy as np
import pytest
from support import python, strict_json

import steplog
from steplog.cli.main import main

HOSTILE = "[red]x[/red]\x1b[2J\x07"


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A folder whose `runs` are good, spiked, NaN, killed and resumed."""
    root = tmp_path_factory.mktemp("project")
    for name, lr, floor in (("slow", 0.001, 1.0), ("good", 0.01, 0.2), ("wild", 1.0, 0.1)):
        config = {"lr": lr, "model": {"width": 8}, "note": HOSTILE}
        options = {"progress": None, "total_steps": 200, "tags": [name[0]]}
        with steplog.init(root / "runs", name=name, config=config, **options) as run:
            for step in range(200):
                loss = floor + math.exp(-step / 30) + 0.01 * math.sin(step * 2.4)
                loss = 50.0 if (name, step) == ("slow", 123) else loss
                run.log(
                    {
                        "loss": math.nan if name == "wild" and step >= 170 else loss,
                        "tokens": 2**60 + step,
                    }
                )
                if step % 50 == 0:
                    run.log({"loss": floor + 0.1, "phase": "=1+1", HOSTILE: 1}, kind="val")
            run.log({"picture": steplog.Image(np.eye(2))}, step=199)
            run.alert(HOSTILE)
    script = """
        import os
        run = steplog.init(name="resumed", resume=True, progress=None, config={{"lr": {}}})
        for step in range({}, {}):
            run.log({{"loss": 2 / (1 + step)}}, step=step)
        run.log({{"loss": 0.5}}, kind="val")
        {}
    """
    python(script.format(0.1, 0, 60, "os.kill(os.getpid(), 9)"), root)
    python(script.format(0.05, 50, 100, ""), root)
    return root


class Result:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    @property
    def json(self):
        assert self.out.isascii()
        return strict_json(self.out)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(project, monkeypatch, capfd):
    """Runs a command in this process, in the project's folder."""
    monkeypatch.chdir(project)
    monkeypatch.delenv("COLUMNS", raising=False)

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        logging.getLogger("steplog.damage").disabled = False
        return Result(ended.value.code, *capfd.readouterr())

    return run

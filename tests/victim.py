"""A job that is killed at a random moment. The fault suite and the soak share it."""

import subprocess
import time

from support import command, points

import steplog

SCRIPT = """
    import os, sys
    mark, back = map(int, sys.argv[1:])
    os.write(1, b"ready\\n")
    options = {"progress": None, "sinks": ["tensorboard"], "config": {"mark": mark}}
    run = steplog.init(name="r", resume=True, **options)
    if back and run.step:
        run.rewind(max(0, run.step - back))
    while True:
        step = 0 if run.step is None else run.step + 1
        run.log({"mark": mark, "pad": "é" * (step % 7) ** 4 if step % 50 == 0 else None})
        os.write(1, b"%d\\n" % step)
"""


def kill_once(folder, rng):
    """Start or resume the job, and kill it, perhaps inside `init`. Returns what `log` took."""
    mark, back = rng.getrandbits(40), rng.choice([0, 0, 5, 500])
    arguments = [*command(SCRIPT), str(mark), str(back)]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        if rng.random() < 0.25:
            said = []
            time.sleep(rng.uniform(0, 0.03))
        else:
            said = [process.stdout.readline() for _ in range(rng.randint(1, 3000))]
            time.sleep(rng.uniform(0, 0.01))
        process.kill()
        said += process.stdout.readlines()
    assert process.returncode == -9
    return {(int(step), mark) for step in said}


def check(folder, returned):
    """Every record that `log` returned from is there, and the curve has no gap or repeat."""
    if not returned:
        return
    run = steplog.load_run(folder / "runs/r")
    assert returned <= set(points(run.dir, "mark", raw=True))
    steps = run.series("mark")["step"].to_list()
    assert steps == list(range(len(steps)))
    assert ({attempt.state for attempt in run.attempts}, run.damage) == ({"killed"}, [])

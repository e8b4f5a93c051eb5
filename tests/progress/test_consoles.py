import contextlib
import os
import pty
import subprocess
import termios

import nbclient
import nbformat
import pyte
import pytest
from support import command, python

import steplog

LOOP = """
    import os, sys, time
    with steplog.init(name="demo", total_steps=60) as run:
        for step in range(60):
            run.log({"loss": 1 / (step + 1)}, step=step)
            print(f"line {step}", end="", flush=True)
            time.sleep(0.02)
            os.write(1 + step % 2, b" ends\\n")
"""


def on_terminal(script, cwd, **variables):
    """Run on a real pseudo-terminal. Gives the raw output, the screens seen, and the last one."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (12, 80))
    screen = pyte.HistoryScreen(80, 12, history=1000)
    stream, raw, seen = pyte.ByteStream(screen), b"", []
    options = {"cwd": cwd, "env": os.environ | {"TERM": "xterm"} | variables}
    with subprocess.Popen(command(script), stdout=theirs, stderr=theirs, **options):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while data := terminal.read(65536):
                raw += data
                stream.feed(data)
                seen.append("\n".join(screen.display))
    return raw, seen, screen


def scrollback(screen):
    above = ["".join(row[x].data for x in range(80)) for row in screen.history.top]
    return [line.rstrip() for line in above + screen.display if line.strip()]


def test_the_bar_is_live_and_the_users_output_stays_whole(tmp_path):
    _, seen, screen = on_terminal(LOOP, tmp_path)
    assert any("left" in view and "━" in view and "loss 0." in view for view in seen)
    final = scrollback(screen)
    assert final[:60] == [f"line {step} ends" for step in range(60)]
    assert "100%  60/60" in final[60]
    assert final[61] == "  loss 0.01667"
    assert final[62].startswith("steplog: demo finished at step 59")
    assert final[63:] == ["  read  steplog show runs/demo", "  view  steplog ui runs"]
    assert screen.margins in (None, (0, 11))


def test_two_runs_share_the_terminal_and_a_crash_gives_it_back(tmp_path):
    script = """
        import time
        runs = [steplog.init(name=name, total_steps=9) for name in ("first", "second")]
        time.sleep(1)
        raise ValueError("boom")
    """
    _, seen, screen = on_terminal(script, tmp_path)
    assert any("first  ─" in view and "second  ─" in view for view in seen)
    assert "ValueError: boom" in scrollback(screen)
    assert screen.margins in (None, (0, 11))


def test_an_ascii_terminal_without_colour(tmp_path):
    raw, _, _ = on_terminal(
        LOOP.replace("0.02", "0.005"), tmp_path, PYTHONIOENCODING="ascii", NO_COLOR="1"
    )
    assert raw.isascii()
    assert b"####" in raw
    assert b"[32m" not in raw


@pytest.mark.parametrize("style", ["auto", "bar", "lines", "blocks"])
def test_a_log_file_gets_a_few_whole_plain_lines(tmp_path, style):
    script = f"""
        with steplog.init(name="demo", total_steps=10_000, progress="{style}") as run:
            for step in run.track(range(10_000)):
                run.log({{"loss": 0.25}})
    """
    result = python(script, tmp_path, text=False)
    assert result.stdout == b""
    assert b"10,000/10,000 (100%)" in result.stderr
    assert result.stderr.count(b"\n") < 20
    assert not {*b"\r\x1b"} & {*result.stderr}


@pytest.mark.parametrize(
    "sabotage",
    [
        "sys.stderr.close()",
        "sys.stderr = None",
        "r, w = os.pipe(); os.dup2(w, 2); os.close(r)",
        "r, w = os.pipe(); os.dup2(w, 2); os.write(2, bytes(65536))",
    ],
    ids=["closed", "none", "broken pipe", "full pipe"],
)
def test_a_console_that_fails_or_blocks_harms_nothing(tmp_path, sabotage):
    script = f"""
        import os, sys
        {sabotage}
        with steplog.init(name="r") as run:
            run.log({{"x": 1, "bad": object()}})
            run.alert("hello")
        print("done", flush=True)
    """
    assert python(script, tmp_path).stdout == "done\n"
    assert steplog.load_run(tmp_path / "runs/r").state == "finished"


def test_a_notebook_gets_one_output_that_updates(tmp_path):
    code = """
import steplog
with steplog.init(name="demo", total_steps=5) as run:
    for step in range(5):
        run.log({"loss": 0.5})
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.execute(notebook, cwd=str(tmp_path), kernel_name="python3", timeout=120)
    (output,) = notebook.cells[0].outputs
    assert "100%  5/5" in output.data["text/plain"]
    assert "demo finished" in output.data["text/plain"]


def test_coloured_python_logging_scrolls_above_the_bar(tmp_path):
    script = """
        import logging, time
        with steplog.init(name="demo", total_steps=30) as run:
            steplog.setup_logging(run)
            for step in range(30):
                run.log({"loss": 1.0})
                logging.warning("note %d", step)
                time.sleep(0.03)
    """
    raw, seen, screen = on_terminal(script, tmp_path)
    assert [line[9:] for line in scrollback(screen)[:30]] == [
        f"WARNING root: note {n}" for n in range(30)
    ]
    assert any("left" in view for view in seen)
    assert b"\x1b[33m" in raw
    assert "\x1b" not in (tmp_path / "runs/demo/logs/rank0.log").read_text()

import contextlib
import importlib
import pickle
import sys
import threading

import pytest
from fits import (
    PACKAGES,
    Model,
    Sized,
    Terminal,
    Unsized,
    checkpoint,
    console,
    fit,
    keep_a_copy,
    quiet,
    trainer,
)
from support import eventually

from steplog.integrations.lightning.progress import SteplogProgress
from steplog.progress.display import as_line

pytestmark = quiet


class Recording(SteplogProgress):
    """Also keeps what the display's thread would draw after each batch."""

    def __init__(self):
        super().__init__("lines")
        self.frames = []

    def _show_batch(self, loop):
        super()._show_batch(loop)
        self.frames.append(as_line(self._snapshot()).partition("] ")[2].strip())


def drawing():
    return [thread for thread in threading.enumerate() if "progress display" in thread.name]


@pytest.mark.parametrize("style", ["auto", "bar", "lines", "blocks"])
def test_a_log_file_gets_a_few_whole_plain_lines(capsys, style):
    before = drawing()
    fit(SteplogProgress(style), 50, max_epochs=2)
    out, err = capsys.readouterr()
    assert out == ""
    assert "100/100 (100%)" in err
    assert "0.512" in err
    assert err.count("\n") < 15
    assert not {*"\r\x1b"} & {*err}
    eventually(lambda: set(drawing()) <= set(before))


def test_a_wrong_style_is_refused():
    with pytest.raises(ValueError, match="auto, bar, lines, blocks"):
        SteplogProgress("fancy")


def test_after_a_resume_the_rate_counts_this_attempt_only(tmp_path):
    saved, bar = checkpoint(tmp_path, batches=100, step=90), Recording()
    fit(bar, 100, model=Model(seconds=0.5), ckpt_path=saved)
    assert bar.frames[1] == (
        "fit 92/100 (92%) | 00:01, 00:04 left, 2 it/s | epoch 0 92/100 (92%) | loss=0.512"
    )


@pytest.mark.parametrize(
    ("data", "options", "frame"),
    [
        (Unsized(20), {"max_steps": 8}, "fit 4/8 (50%) | 00:04, 00:04 left, 1 it/s | epoch 0 4/8"),
        (Unsized(20), {"max_epochs": 2}, "fit 4 | 00:04, 1 it/s | epoch 0: 4 |"),
        (Unsized(3), {"max_epochs": 2}, "fit 4/6 (66%) | 00:04, 00:02 left, 1 it/s | epoch 1: 1 |"),
        (Sized(9), {"max_epochs": -1}, "fit 4 | 00:04, 1 it/s | epoch 0 4/9"),
        (
            Sized(9),
            {"max_epochs": 2, "accumulate_grad_batches": 2},
            "fit 2/10 (20%) | 00:04, 00:16 left, 2.0 s/it | epoch 0 4/9",
        ),
    ],
)
def test_time_left_where_it_can_be_known_else_count_and_rate(data, options, frame):
    def each(model, index):
        model.trainer.should_stop = len(bar.frames) == 4

    bar = Recording()
    fit(bar, data, model=Model(seconds=1, each=each), **options)
    assert bar.frames[3].startswith(frame)


def test_each_validation_loader_and_the_sanity_check_have_their_own_total():
    bar = Recording()
    fit(bar, 1, [Sized(3), Sized(7), Unsized(4)], num_sanity_val_steps=2)
    assert bar.frames[2].startswith("sanity 1 1/2 (50%)")
    for row in ("val 0 3/3 (100%)", "val 1 1/7 (14%)", "val 2: 4"):
        assert any(f"| {row} |" in frame for frame in bar.frames)


def test_a_test_shows_each_loader_and_its_results(capsys):
    model = Model(val_metrics={"acc": 0.75})
    trainer(SteplogProgress()).test(model, [Sized(3), Unsized(4)], verbose=False)
    last = capsys.readouterr().err.splitlines()[-1]
    assert all(
        part in last
        for part in ("test 7/7", "test 0 3/3", "test 1 4/4", "acc/dataloader_idx_1=0.75")
    )


def test_the_bar_is_live_and_a_crash_gives_the_terminal_back(monkeypatch):
    def each(model, index):
        if index == 2:
            eventually(lambda: b"loss" in terminal.raw and b"2/10" in terminal.raw)
            print("note", file=terminal.file, flush=True)
            raise KeyError

    monkeypatch.setenv("TERM", "xterm")
    with (
        Terminal() as terminal,
        contextlib.redirect_stderr(terminal.file),
        pytest.raises(KeyError),
    ):
        fit(SteplogProgress(), 10, model=Model(each=each))
    assert [row.split()[0] for row in terminal.rows[-4:]] == ["note", "fit", "epoch", "loss"]
    assert "━" in terminal.rows[-3]
    assert terminal.screen.margins in (None, (0, 23))


def test_a_closed_console_does_not_harm_training():
    with contextlib.redirect_stderr(console("ascii")) as stderr:
        model = Model(each=lambda model, index: stderr.close())
        assert fit(SteplogProgress(), 3, model=model).global_step == 3


def test_disabling_stops_the_display_and_enabling_brings_it_back(capsys):
    bar = SteplogProgress()
    bar.disable()
    fit(bar, 3)
    assert "fit" not in capsys.readouterr().err.replace("Trainer.fit", "")
    fit(bar, 3, model=Model(each=lambda model, index: bar.enable()))
    assert "fit 3/3" in capsys.readouterr().err


@pytest.mark.parametrize("package", PACKAGES)
def test_a_copy_made_while_it_draws_is_the_only_bar_of_either_package(capsys, package):
    model = Model(each=keep_a_copy)
    fit(SteplogProgress(), 1, model=model)
    copy = pickle.loads(model.copy)
    assert fit(copy, 2, package=package).callbacks == [copy]
    assert "fit 2/2" in capsys.readouterr().err


@pytest.mark.parametrize(("package", "absent"), [tuple(PACKAGES), tuple(PACKAGES)[::-1]])
def test_one_package_is_enough(capsys, monkeypatch, package, absent):
    home = "steplog.integrations.lightning"
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, absent, None)
        patch.delitem(sys.modules, f"{home}.progress")
        patch.delattr(sys.modules[home], "progress")
        bar = importlib.import_module(f"{home}.progress").SteplogProgress()
    assert not isinstance(bar, PACKAGES[absent].Callback)
    fit(bar, 2, package=package)
    assert "fit 2/2" in capsys.readouterr().err

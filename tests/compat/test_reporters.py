import contextlib
import io
import os
import pickle
import re
import sys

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
    quiet,
    trainer,
)

from steplog.compat import EmojiProgressReporter, MyTQDMProgressBar, ProgressReporter
from steplog.monitors import gpu

pytestmark = quiet
every_class = pytest.mark.parametrize(
    "cls", [MyTQDMProgressBar, ProgressReporter, EmojiProgressReporter]
)


@pytest.fixture
def printed(capsys, warnings):
    """Gives stdout's lines that start in a certain way. A display that failed is an error."""
    lines = []

    def starting(start=""):
        lines.extend(capsys.readouterr().out.splitlines())
        assert not [warning for warning in warnings() if "failed" in warning]
        return [line for line in lines if line.startswith(start)]

    return starting


def stop_at(batch):
    return lambda model, index: setattr(model.trainer, "should_stop", index + 1 >= batch)


def test_the_lines_that_people_grep(printed, monkeypatch):
    monkeypatch.setattr(gpu, "allocator_peaks", lambda: {0: 1.23})
    model = Model(
        extras={"message": "warming up"}, epoch_metrics={"loss_epoch": 0.498}, data_name="digits"
    )
    model.each = lambda model, index: setattr(model.trainer, "should_stop", model.current_epoch > 0)
    fit(ProgressReporter(exp_name="wide"), 200, 50, model=model, max_epochs=10)
    assert printed()[:2] == ["=" * 80, "🚀[FIT][Epoch 0] Data: digits Experiment: wide"]
    assert printed("[Train]")[2] == (
        "[Train][ 20/200= 10%, 00:04 → 00:36, 5.00it/s][maxGPU=1.2GB, loss=0.512, warming up]"
    )
    counts = [int(line[8:11]) for line in printed("[Train]")]
    assert counts == [5, 10, *range(20, 201, 20), 1]
    assert "200/200=100%" in printed("[Train]")[-2]
    assert "loss_epoch" not in printed("[Train]")[-1]
    assert printed("[Val]")[0] == "[Val] [5/50 = 10%, 00:01→00:09]"
    assert printed("✅") == [
        "✅[FIT][Epoch 0] finished! 00:50→07:30 | loss_epoch=0.498",
        "✅[FIT][Epoch 1] finished! 01:00→00:00 | loss_epoch=1.5",
    ]


def test_the_emoji_blocks(printed, warnings):
    model = Model(metrics={"train/loss": 0.123046875, "b": 1.0}, exp_name="wide", seconds=45)
    fit(EmojiProgressReporter(refresh_rate_batch=4), 10, model=model, max_epochs=2)
    lines = [re.sub(r"\d\d-\d\d \d\d:\d\d:\d\d", "NOW", line) for line in printed()]
    metrics = ["📌 b: 1.0", "📌 train/loss: 0.123046875"]
    assert lines[6:12] == [
        *("📝 [FIT] Exp: wide...", "🚀 Ep 0: 50% <= [4/10]", "⌛️ Time: NOW | Ep Rest: 3m 45s"),
        *(*metrics, ""),
    ]
    assert lines[24:32] == [
        *(">> >> >> >>", "📝 [FIT] Exp: wide", "✅ Ep 0 finished!", "⌛️ Time: NOW | Rest: 7m 30s"),
        *(*metrics, "<< << << <<", ""),
    ]
    assert [line[-6:] for line in printed("🚀 Ep 1")] == ["[0/10]", "[4/10]", "[8/10]", "[9/10]"]
    assert warnings() == []


def test_epoch_blocks_have_their_own_interval_and_a_missing_name_warns(printed, warnings):
    fit(EmojiProgressReporter(refresh_rate_batch=None, refresh_rate_epoch=3), 2, max_epochs=8)
    assert printed("✅") == [f"✅ Ep {epoch} finished!" for epoch in (0, 3, 6, 7)]
    assert printed("🚀") == []
    (warning,) = warnings()
    assert "exp_name" in warning


def test_speed_covers_five_batches_and_no_validation(printed):
    model = Model(
        0.5, each=lambda model, index: setattr(model, "seconds", 0.5 if index < 9 else 2.5)
    )
    fit(ProgressReporter(0.25), 20, 3, model=model, val_check_interval=12)
    speeds = [re.search(r"[\d.]+(it/s|s/it)", line)[0] for line in printed("[Train]")]
    assert speeds == ["2.00it/s", "2.00it/s", "2.5s/it", "2.5s/it"]
    assert printed("🚀") == ["🚀[FIT][Epoch 0] Data: Unknown Data Experiment: Unnamed Experiment"]


@pytest.mark.parametrize("cls", [MyTQDMProgressBar, ProgressReporter])
def test_names_and_numbers(printed, cls, tmp_path):
    metrics = {"train/loss": -0.512, "aux/loss": 1234.5, "loss": 0.5, "opt/lr": 1e-4}
    fit(cls(), 1, model=Model(metrics=metrics), logger=True, default_root_dir=tmp_path)
    (line,) = [line for line in printed() if "100%" in line]
    shown = line.partition("it/s]")[2].strip("[ ]")
    assert shown == "aux/loss=1.23e+03, loss=0.5, lr=0.0001, train/loss=-0.512"


@pytest.mark.parametrize(
    ("cls", "text"),
    [
        (MyTQDMProgressBar, "25:00:00→25:00:00"),
        (ProgressReporter, "25:00:00 → 25:00:00"),
        (EmojiProgressReporter, "Ep Rest: 25h 0m 0s"),
    ],
)
def test_25_hours(printed, cls, text):
    fit(cls(), 2, model=Model(seconds=25 * 3600))
    assert any(text in line for line in printed())


@every_class
@pytest.mark.parametrize(
    ("data", "options", "total"),
    [
        (Unsized(7), {}, 7),
        (Sized(50), {"max_steps": 6}, 6),
        (Unsized(50), {"max_steps": 3, "accumulate_grad_batches": 4}, 12),
        (Sized(5, skipped=(0, 4)), {}, 5),
    ],
    ids=["unsized", "max_steps", "accumulation", "skipped batches"],
)
def test_every_kind_of_epoch_reaches_100_percent(printed, cls, data, options, total):
    fit(cls(), data, **options)
    (line,) = [line for line in printed() if "100%" in line]
    assert f"/{total}" in line


@every_class
def test_a_step_that_returns_nothing(printed, cls):
    fit(cls(), 2, model=Model(extras=None))
    assert any("100%" in line for line in printed())


def test_the_total_does_not_shrink_under_max_steps(printed):
    fit(ProgressReporter(0.5), 10, max_steps=14)
    places = [line[8:].partition(",")[0] for line in printed("[Train]")]
    assert places == [" 5/10= 50%", "10/10=100%", "2/4= 50%", "4/4=100%"]


def test_unsized_data_shows_count_and_rate_in_a_few_lines(printed):
    fit(ProgressReporter(), Unsized(100), model=Model(seconds=0.25))
    assert printed("[Train]")[0] == "[Train][5/?, 00:01 → ?, 4.00it/s][loss=0.512]"
    assert len(printed("[Train]")) < 8


@pytest.mark.parametrize(
    ("data", "options", "left"),
    [
        (Sized(10), {"max_epochs": -1, "max_steps": 25}, "00:15"),
        (Sized(10), {"max_epochs": 2, "max_steps": 25}, "00:10"),
        (Sized(10), {"max_steps": 9, "accumulate_grad_batches": 4}, "00:20"),
        (Unsized(10), {"max_epochs": 3}, "00:20"),
        (Sized(10), {"max_epochs": -1}, "?"),
        (Sized(10), {"max_epochs": -1, "max_time": {"minutes": 1}}, "00:50"),
    ],
)
def test_time_left_for_the_fit(printed, data, options, left):
    def each(model, index):
        model.trainer.should_stop = model.current_epoch > 0

    fit(ProgressReporter(), data, model=Model(seconds=1, each=each), **options)
    assert printed("✅")[0] == f"✅[FIT][Epoch 0] finished! 00:10→{left}"


def test_two_optimizers_use_up_max_steps_twice_as_fast(printed):
    model = Model(seconds=1)
    model.automatic_optimization = False
    fit(ProgressReporter(), 10, model=model, max_steps=30)
    assert printed("✅")[0].endswith("00:10→00:05")
    assert printed("[Train]")[-1].startswith("[Train][5/5=100%")


def test_after_a_resume_only_this_attempts_work_counts(printed, tmp_path):
    saved = checkpoint(tmp_path, batches=20, step=36)
    fit(ProgressReporter(), 20, model=Model(seconds=1), ckpt_path=saved, max_epochs=3)
    assert printed()[1].startswith("🚀[FIT][Epoch 1]")
    assert printed("[Train]")[0].startswith("[Train][18/20= 90%, 00:02 → 00:02, 1.00it/s]")
    assert printed("✅")[0] == "✅[FIT][Epoch 1] finished! 00:04→00:20"


def test_each_validation_loader_and_the_sanity_check_have_their_own_total(printed):
    fit(ProgressReporter(1), 1, [Sized(3), Sized(7), Unsized(6)], num_sanity_val_steps=4)
    places = [re.search(r"\d+/[\d?]+", line)[0] for line in printed("[Val]")]
    assert places == ["3/3", "4/4", "4/4", "3/3", "7/7", "5/?", "6/6"]


@pytest.mark.parametrize(
    ("cls", "last"), [(ProgressReporter, " 3/50"), (EmojiProgressReporter, "[2/50]")]
)
def test_the_last_batch_of_an_epoch_that_is_cut_short_is_reported(printed, cls, last):
    fit(cls(0.5 if cls is ProgressReporter else 25), 50, model=Model(each=stop_at(3)))
    assert any(last in line for line in printed())


@every_class
@pytest.mark.parametrize("package", PACKAGES)
def test_a_pickled_copy_is_the_only_bar_and_prints_to_stdout_only(capsys, caplog, cls, package):
    bar = cls()
    fit(bar, 2, package=package)
    copy = pickle.loads(pickle.dumps(bar))
    capsys.readouterr()
    assert fit(copy, 2, package=package).callbacks == [copy]
    out, err = capsys.readouterr()
    assert "100%" in out
    assert "%" not in err + caplog.text


@every_class
def test_enable_disable_and_print(printed, cls):
    bar = cls()
    bar.disable()
    fit(bar, 2)
    bar.print("unseen")
    assert printed() == []
    bar.enable()
    other = io.StringIO()
    fit(bar, 1, model=Model(each=lambda model, index: model.print("a", 1, sep="-")))
    bar.print("elsewhere", file=other)
    assert printed("a-") == ["a-1"]
    assert any("100%" in line for line in printed())
    assert other.getvalue() == "elsewhere\n"


@every_class
@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_console_without_emoji_gets_ascii(cls, encoding):
    with contextlib.redirect_stdout(console(encoding)) as stdout:
        fit(cls(), 2, 1)
    text = stdout.buffer.getvalue().decode("ascii")
    assert "100%" in text
    assert "\\" not in text


@every_class
@pytest.mark.parametrize("fault", ["closed", "none", "broken pipe", "full pipe", "raises"])
def test_a_failing_console_does_not_harm_training(cls, fault, monkeypatch):
    reader, writer = os.pipe()
    with open(reader, "rb") as far_end, open(writer, "w", encoding="utf-8") as pipe:
        if fault == "full pipe":
            os.write(writer, bytes(65536 - 4096 - 10))
        elif fault != "raises":
            (far_end if fault == "broken pipe" else pipe).close()
        stream = {"none": None, "raises": object()}.get(fault, pipe)
        model = Model(metrics={f"{n:0200}": 1.0 for n in range(50)})
        model.each = lambda model, index: model.print("hello")
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            patch.setattr(sys, "__stdout__", pipe)
            assert fit(cls(), 3, model=model).global_step == 3


def test_the_bar_is_one_line_that_prints_scroll_above(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    model = Model(each=lambda model, index: index == 3 and model.print("note"))
    model.extras = {"message": "a message that is far too long for the terminal"}
    with Terminal(80) as terminal, contextlib.redirect_stdout(terminal.file):
        fit(MyTQDMProgressBar(refresh_rate=5), 10, 5, model=model, max_epochs=2)
    frames = terminal.raw.decode().split("\r")
    half = "Epoch 0:  50%[█████     ][5/10, 00:01→00:01, 5.00it/s] loss=0.512, a message th"
    assert f"{half}\x1b[K" in frames
    assert not any("[4/10" in frame for frame in frames)
    assert any(frame.startswith("Validation: 100%") for frame in frames)
    assert [row[:13] for row in terminal.rows[:3]] == ["note", "note", "Epoch 1: 100%"]


def test_the_reason_for_stopping_gets_a_line_of_its_own(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    with Terminal() as terminal, contextlib.redirect_stdout(terminal.file):
        model = Model()
        model.on_train_epoch_end = lambda: print("stopped", flush=True)
        fit(MyTQDMProgressBar(), 2, model=model)
    assert [row[:13] for row in terminal.rows] == ["stopped", "Epoch 0: 100%"]


def test_leave_keeps_each_epoch_and_a_crash_ends_the_line(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    model = Model(each=lambda model, index: 1 / (5 - model.global_step))
    with Terminal() as terminal, contextlib.redirect_stdout(terminal.file):
        with pytest.raises(ZeroDivisionError):
            fit(MyTQDMProgressBar(1, 1, leave=True), 2, model=model, max_epochs=3)
        print("Traceback")
    starts = ["Epoch 0: 100%", "Epoch 1: 100%", "Epoch 2:  50%", "Traceback"]
    assert [row[:13] for row in terminal.rows] == starts


def test_the_bar_gives_a_log_file_a_few_whole_lines(capsys):
    fit(MyTQDMProgressBar(), 5, model=Model(seconds=0.01), max_epochs=60)
    out = capsys.readouterr().out
    assert not {*"\r\x1b"} & {*out}
    assert out.count("\n") < 15
    assert out.splitlines()[-1].startswith("Epoch 59: 100%")


def test_validation_test_and_predict_have_bars(printed):
    fitter, model = trainer(MyTQDMProgressBar()), Model()
    fitter.validate(model, Sized(2), verbose=False)
    fitter.test(model, [Sized(3), Unsized(4)], verbose=False)
    fitter.predict(model, Sized(5))
    assert [re.sub(r"%.*\[|,.*", " ", line) for line in printed()] == [
        *("Validation: 100 2/2 ", "Testing 0: 100 3/3 ", "Testing 1: 100 4/4 "),
        "Predicting: 100 5/5 ",
    ]


def test_a_refresh_rate_of_0_shows_nothing(printed):
    fit(MyTQDMProgressBar(refresh_rate=0), 2)
    assert printed() == []


def test_validation_metrics_stay_off_the_training_lines(printed):
    model = Model(
        metrics={"train/loss": 0.5, "both": 1.0},
        val_metrics={"val/loss": 2.0, "accuracy": 3.0, "both": 4.0},
        epoch_metrics={"eval_by_hand": 5.0},
    )
    fit(ProgressReporter(1), 2, 1, model=model, max_epochs=3, num_sanity_val_steps=1)
    assert [line.partition("it/s]")[2] for line in printed("[Train]")] == ["[both=1, loss=0.5]"] * 3


def test_the_bar_keeps_training_and_validation_loss_apart(printed):
    model = Model(metrics={"train/loss": 0.5}, val_metrics={"val/loss": 2.0})
    fit(MyTQDMProgressBar(), 1, 1, model=model)
    assert printed("Epoch 0: 100%")[-1].endswith("train/loss=0.5, val/loss=2")


def test_every_prompt_can_be_restyled(printed):
    lines, blocks = ProgressReporter(), EmojiProgressReporter()
    lines.start_prompt, lines.finish_prompt = "<start>", "<done>"
    for name in ("title", "prog", "timer", "metric", "finish"):
        setattr(blocks, f"{name}_prompt", f"<{name}>")
    for reporter in (lines, blocks):
        fit(reporter, 1)
    assert [re.match(r"<\w+> ?\W?\w+", line)[0] for line in printed("<") if line[1] != "<"] == [
        *("<start>[FIT", "<done>[FIT"),
        *("<title> [FIT", "<prog> Ep", "<timer> Time", "<metric> loss"),
        *("<title> [FIT", "<finish> Ep", "<timer> Time", "<metric> loss"),
    ]


@pytest.mark.parametrize("package", PACKAGES)
def test_the_bar_is_a_tqdm_bar_that_never_draws_with_tqdm(capsys, package):
    bar = MyTQDMProgressBar(refresh_rate=2)
    assert isinstance(bar, PACKAGES[package].callbacks.TQDMProgressBar)
    bar.train_progress_bar.set_description("as code that finds such a bar does")
    fitter = fit(bar, 2, 1, package=package, num_sanity_val_steps=1)
    fitter.test(fitter.lightning_module, Sized(1), verbose=False)
    fitter.predict(fitter.lightning_module, Sized(1))
    assert "\r" not in "".join(capsys.readouterr())
    assert pickle.loads(pickle.dumps(bar)).refresh_rate == 2

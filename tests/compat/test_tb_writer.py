import pickle
import threading
import time

import pytest
from stores import scalars
from support import python

from steplog import compat
from steplog.compat import write_queue


def test_it_writes_straight_into_both_folders(tmp_path, monkeypatch):
    folders = [str(tmp_path / name) for name in ("platform", "kept")]
    monkeypatch.setenv("TENSORBOARD_LOG_PATH", folders[0])
    writer = compat.TBWriter(folders[1])
    assert (writer.enabled, writer.log_dirs, writer.log_dir) == (True, folders, folders[0])
    writer.add_scalar("x", None, 0)
    writer.add_scalar("x", 1, 1)
    writer.add_scalars("val", {"a": 2, "b": None}, 1)
    pickle.loads(pickle.dumps(writer)).add_scalar("x", 9, 2)
    writer.flush()
    assert [scalars(folder, "x") + scalars(folder, "val/a") for folder in folders] == [
        [(1, 1), (1, 2)]
    ] * 2
    assert len(list(tmp_path.glob("*/*"))) == len(writer.writers) == 2
    writer.close()
    writer.add_scalar("x", 1, 2)
    assert (writer.writers, writer.enabled) == ([], False)


def test_assigning_enabled_pauses_it(tmp_path):
    writer = compat.TBWriter(tmp_path)
    for step, enabled in enumerate([False, True]):
        writer.enabled = enabled
        writer.add_scalars("p", {"x": 1}, step)
        assert writer.enabled is enabled
    writer.close()
    assert scalars(tmp_path, "p/x") == [(1, 1)]


def test_one_folder_spelled_twice_counts_once(monkeypatch):
    assert (compat.resolve_log_dirs(), compat.resolve_log_dir()) == ([], None)
    monkeypatch.setenv("TENSORBOARD_LOG_PATH", "x")
    assert (compat.resolve_log_dirs("x/"), compat.resolve_log_dir("y")) == (["x"], "x")


@pytest.mark.parametrize("off", [{"enabled": False}, {"is_main": False}, {"fallback_dir": None}])
def test_switched_off_it_does_nothing(tmp_path, off):
    writer = compat.TBWriter(**{"fallback_dir": tmp_path / "tb"} | off)
    writer.add_scalar("x", 1, 0)
    writer.flush()
    writer.close()
    assert (writer.enabled, writer.log_dir, list(tmp_path.iterdir())) == (False, None, [])


def test_a_bad_folder_or_value_warns_and_the_rest_goes_on(tmp_path, monkeypatch, warnings):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TENSORBOARD_LOG_PATH", str(tmp_path / "file"))
    writer = compat.TBWriter(tmp_path / "tb")
    writer.add_scalars("p", {"bad": object(), "good": 1}, 0)
    writer.add_scalar("late", 1, "last")
    writer.close()
    assert (scalars(tmp_path / "tb", "p/good"), len(warnings())) == ([(0, 1)], 3)


def test_a_write_error_is_a_warning_and_nothing_is_needed_but_the_base_install(tmp_path):
    script = """
        import resource, sys
        sys.modules.update(dict.fromkeys("torch tensorboard numpy wandb hydra omegaconf".split()))
        from steplog.compat import TBWriter
        writer, limits = TBWriter("tb"), resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
        writer.add_scalar("x", 1, 0)
        writer.flush()
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        writer.add_scalar("x", 2, 1)
    """
    result = python(script, tmp_path)
    assert (result.returncode, result.stderr.count("File too large")) == (0, 1)
    assert scalars(tmp_path / "tb", "x") == [(0, 1), (1, 2)]


def test_a_slow_destination_slows_the_caller_and_loses_nothing():
    written = []

    def write(items):
        time.sleep(0.002)
        written.extend(items)

    slow = write_queue.WriteQueue("slow", write, batch=1)
    for item in range(100):
        slow.put(item, write_queue.CAPACITY // 4)
        assert item - len(written) < 4
    slow.close()
    assert written == list(range(100))


def test_a_stuck_destination_drops_records_and_counts_them(monkeypatch, warnings):
    monkeypatch.setattr(write_queue, "STUCK_AFTER", 0.1)
    gate = threading.Event()
    stuck = write_queue.WriteQueue("stuck", lambda items: gate.wait(), batch=1)
    for item in range(100):
        stuck.put(item, write_queue.CAPACITY // 4)
    stuck.close()
    gate.set()
    assert (stuck.dropped, warnings()[-1]) == (96, "steplog: stuck dropped 100 records")

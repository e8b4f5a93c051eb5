import pytest

import steplog


@pytest.fixture
def saved(tmp_path):
    """Writes a file below `tmp_path` byte for byte, and gives its path."""

    def save(content, name="log.txt", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture(scope="session")
def shown():
    """Gives each series of a run or path as (step, value) pairs, with NaN as "nan"."""

    def show(run, **options):
        run = run if isinstance(run, steplog.RunView) else steplog.load_run(run)
        rows = {key: run.series(key, **options).select("step", "value").rows() for key in run.keys}
        return {
            key: [(step, value if value == value else "nan") for step, value in points]
            for key, points in rows.items()
            if points
        }

    return show

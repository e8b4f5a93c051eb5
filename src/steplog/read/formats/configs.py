"""A run's config: what its log holds, and the file that stands beside the log."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steplog.read import cache
from steplog.read.formats import jsontext, textfile
from steplog.read.log import StartOverError
from steplog.records.config import merge
from steplog.records.decode import without_envelope
from steplog.records.errors import describe
from steplog.records.plain import MAX_DEPTH, as_data
from steplog.records.redact import Redactor

if TYPE_CHECKING:
    from steplog.read.store.builder import Builder

MAX_SIDE_FILE = 2**20

# What Lightning, Ultralytics, YOLOv5 and Ray Tune write beside their logs.
_TOOLS_FILES = ("hparams.yaml", "args.yaml", "opt.yaml", "params.json")
# These could belong to anything, so they count only in a run's own folder, and come last.
_USUAL_FILES = ("config.json", "config.yaml", "config.yml", "args.json", "hparams.json")


def side_file(path: Path) -> Path | None:
    """The config file of the run that this folder or file names."""
    is_folder = path.is_dir()
    folder = path if is_folder else path.parent
    names = _TOOLS_FILES + _USUAL_FILES if is_folder else _TOOLS_FILES
    return next((folder / name for name in names if (folder / name).is_file()), None)


class Configs:
    """Collects a config. Only redacted data reaches `into`, since that is cached on the disk."""

    def __init__(self, into: "Builder", side: Path | None) -> None:
        self._into, self._side = into, side
        self._redactor = Redactor()
        self._last: Mapping[str, Any] | None = None
        stamps = cache.stamps([side] if side else [])
        if "side" not in into.state:
            into.state.update(side=self._read(side) if side else {}, side_stamps=stamps, logged={})
        elif into.state["side_stamps"] != stamps:
            raise StartOverError

    def add(self, config: Mapping[str, Any]) -> None:
        """Merge a part that the log holds. Keys that were flattened with `/` are nested again."""
        if config != self._last:  # Ray Tune repeats it in every record
            self._last, state = config, self._into.state
            state["logged"] = merge(state["logged"], self._clean(_nested(config)))

    def finish(self) -> None:
        """Set the run's config. A tool's own file wins, since it keeps the values' types."""
        side, logged = self._into.state["side"], self._into.state["logged"]
        is_tools = self._side is not None and self._side.name in _TOOLS_FILES
        self._into.manifest.config = merge(logged, side) if is_tools else logged or side

    def _clean(self, config: Mapping[str, Any]) -> dict[str, Any]:
        clean: dict[str, Any] = self._redactor.tree(as_data(config))
        return clean

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            config = _parse(path)
        except (ValueError, OSError) as fault:
            reason = describe(fault) if isinstance(fault, OSError) else str(fault)
            self._into.damage(path, "the whole file", reason)
            return {}
        if all(name in config for name in ("slug", "git_hash")):  # MetricsLogger's
            config = without_envelope(config)
        return self._clean(config)


def _parse(path: Path) -> dict[str, Any]:
    data = textfile.read_head(path, MAX_SIDE_FILE + 1)
    if len(data) > MAX_SIDE_FILE:
        raise ValueError(f"it is over {MAX_SIDE_FILE // 2**20} MiB long")
    if not (text := textfile.decode(data)).strip():
        return {}
    if path.suffix == ".json":
        config = jsontext.parse(text)
    else:
        from steplog.read.formats import yamltext

        config = yamltext.parse(text)
    if not isinstance(config, dict | None):
        raise ValueError("it holds no mapping")
    return config or {}


def _nested(config: Mapping[str, Any]) -> dict[str, Any]:
    """A key stays flat where a part of it is also a key of its own."""
    tree: dict[str, Any] = {}
    for key, value in config.items():
        *parents, last = parts = key.split("/", MAX_DEPTH // 2)
        if not all(parts) or any("/".join(parts[:n]) in config for n in range(1, len(parts))):
            parents, last = [], key
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[last] = value
    return tree

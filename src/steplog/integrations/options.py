"""The arguments that a framework's logger keeps for `init`."""

import contextlib
import inspect
import os
import pickle
from collections.abc import Iterator
from typing import Any

from steplog.run import arguments
from steplog.run.start import init


class Options:
    """Checked at once, since the run opens late. A pickled copy has sinks that were never open."""

    def __init__(
        self, dir: str | os.PathLike[str], name: str | None, given: dict[str, Any]
    ) -> None:
        lasting = {k: list(v) if isinstance(v, Iterator) else v for k, v in given.items()}
        self.given: dict[str, Any] = {"progress": None} | lasting
        bound = inspect.signature(init).bind(dir, name=name, **self.given)
        bound.apply_defaults()
        checked = arguments.check(bound.arguments)
        self.parent, self.main_rank = checked.parent, checked.main_rank
        self._unopened_sinks: bytes | None = None
        self._used = False

    def for_init(self) -> dict[str, Any]:
        """The arguments, for a run that opens now."""
        if not self._used:
            self._used = True
            # A sink that cannot be pickled is at fault only if a launcher needs a copy of it.
            with contextlib.suppress(Exception):
                self._unopened_sinks = pickle.dumps(self.given.get("sinks"))
        return dict(self.given)

    def __getstate__(self) -> dict[str, Any]:
        if self._unopened_sinks is None:
            return self.__dict__
        return self.__dict__ | {"given": self.given | {"sinks": pickle.loads(self._unopened_sinks)}}

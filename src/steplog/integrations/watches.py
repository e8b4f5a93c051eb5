"""The models that a framework's logger watches. Hooks end with an attempt, and this outlasts it."""

from typing import Any

from steplog.monitors.model import unwrapped
from steplog.run.run import Run


class Watches:
    """Once they have `served` a training, the next one added replaces them, as in a new fold."""

    def __init__(self) -> None:
        self._models: list[tuple[Any, int]] = []
        self.served = False

    def add(self, model: Any, every: int) -> None:
        """Watch a model in the attempts to come."""
        kept = [] if self.served else self._models
        self._models = [each for each in kept if each[0] is not model] + [(model, every)]
        self.served = False

    def adopt(self, run: Run) -> None:
        """Add the models that were given to `run.watch` itself."""
        watchers = run._writing.threads.watchers.values() if run._writing else ()
        known = {id(unwrapped(model)) for model, _ in self._models}
        for watcher in watchers:
            if id(watcher.model) not in known:
                self.add(watcher.model, watcher.every)

    def apply(self, run: Run) -> None:
        """Watch them in an attempt that has just begun."""
        for model, every in self._models:
            run.watch(model, every)

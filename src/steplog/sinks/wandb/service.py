"""W&B's helper process, which all of a program's W&B runs share.

W&B has no public way to keep a run private or to limit its exit hook, so this is the one file
that reaches into its internals.
"""

# ruff: noqa: SLF001

import atexit
import contextlib
import importlib
import os
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakSet

_lock = threading.Lock()
_adopted: WeakSet[Any] = WeakSet()
_opening = threading.local()
unfinished: set[object] = set()
"""The sinks that began a run and have not seen it finish. At exit, their time is over."""


def start(wandb: Any, on_exit_hook: Callable[[], None] | None) -> None:
    """Start the helper if need be, and undo what that does to the program."""
    with _lock:
        exit_before = sys.exit
        library = wandb.setup()
        connection = library.ensure_service()
        if sys.exit is not exit_before and (hooks := _exit_hooks()):
            sys.exit = hooks._orig_exit
            if sys.excepthook == hooks.exc_handler:
                sys.excepthook = hooks._orig_excepthook or sys.__excepthook__
        if library not in _adopted:
            _adopted.add(library)
            _hide_our_runs(library)
            _limit_exit_hook(library, connection)
            # Each failed `init` would add an exit hook that reports it to the same dead server.
            importlib.import_module("wandb.analytics.opentelemetry.opentelemetry_proxy").disable()
    if on_exit_hook:
        on_exit_hook()


def init(wandb: Any, arguments: Mapping[str, Any]) -> Any:
    """A run that no other `wandb.init` returns or finishes."""
    _opening.now = True
    try:
        return wandb.init(**arguments, reinit="create_new")
    except wandb.errors.CommError:
        # The helper would hold on to the id, and refuse every later try.
        with contextlib.suppress(Exception):
            wandb.setup().ensure_service().inform_finish(arguments["id"])
        raise
    finally:
        _opening.now = False


def _hide_our_runs(library: Any) -> None:
    """Removing a run afterwards would leave a moment in which the user's `init` finds it."""
    add = library.add_active_run
    library.add_active_run = lambda run: None if getattr(_opening, "now", False) else add(run)


def _limit_exit_hook(library: Any, connection: Any) -> None:
    """W&B's own hook waits for every run without limit."""
    if not connection.owns_service:
        return
    owner = os.getpid()

    def at_exit() -> None:
        if os.getpid() != owner:
            return
        if not unfinished:
            connection.teardown(_exit_code())
            return
        # Only the user's own runs are waited for. The helper ends when this process does.
        for run in list(library._active_runs):
            run.finish(_exit_code())

    connection._cleanup()
    connection._cleanup = lambda: atexit.unregister(at_exit)
    atexit.register(at_exit)


def _exit_hooks() -> Any:
    hooks = getattr(sys.exit, "__self__", None)
    return hooks if type(hooks).__module__.startswith("wandb.") else None


def _exit_code() -> int:
    """For runs that the user left open."""
    if hooks := _exit_hooks():
        return int(hooks.exit_code)
    error = getattr(sys, "last_value", None)
    return 0 if error is None else 255 if isinstance(error, KeyboardInterrupt) else 1


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    unfinished.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

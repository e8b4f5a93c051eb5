"""The command that adds an extra to this installation of steplog."""

import contextlib
import functools
import json
import os
import re
import shlex
import sys
from importlib import metadata
from urllib.parse import urlsplit
from urllib.request import url2pathname


@functools.cache  # a loop may log, at every step, a value that needs the extra
def install_command(extra: str) -> str:
    """A command for this environment. It never asks PyPI for steplog, which is not there."""
    pip, targets = [sys.executable, "-m", "pip", "install"], None
    with contextlib.suppress(metadata.PackageNotFoundError):
        installed = metadata.distribution("steplog")
        if (installed.read_text("INSTALLER") or "").strip() == "uv":
            pip = ["uv", "pip", "install", "--python", sys.executable]
        marker = re.compile(rf"""extra == ['"]{extra}['"]""")
        libraries = [line.split(";")[0] for line in installed.requires or () if marker.search(line)]
        targets = _from_source(installed.read_text("direct_url.json"), extra) or libraries
    command = " ".join(_quoted(word.strip()) for word in [*pip, *(targets or [f".[{extra}]"])])
    return command if targets else f"{command} in steplog's source folder"


def _from_source(direct_url: str | None, extra: str) -> list[str] | None:
    """Pip's arguments for the place that steplog came from, if it is there and holds no secret.

    A download's address is never used, because a token can be any part of it.
    """
    try:
        origin = json.loads(direct_url or "{}")
        url, folder = urlsplit(origin["url"]), origin.get("subdirectory")
        if url.query or url.fragment or url.password or url.username not in (None, "git"):
            return None
        if url.scheme == "file" and not os.path.exists(url2pathname(url.path)):
            return None
        if vcs := origin.get("vcs_info"):
            if not url.netloc:  # older pips refuse `steplog @ git+file:///path`
                return None
            place = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
            return [f"steplog[{extra}] @ {place}" + (f"#subdirectory={folder}" if folder else "")]
        if url.scheme != "file" or folder:
            return None
        editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
        return [*editable, f"{url2pathname(url.path)}[{extra}]"]
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def _quoted(word: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(word)
    return word if re.fullmatch(r"[\w.:\\-]+", word) else f'"{word}"'

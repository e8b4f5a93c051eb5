"""YAML as plain data. It is read as a tree of nodes, so that no tag is ever constructed."""

import posixpath
import re
from typing import Any

from steplog.read.formats.jsontext import TOO_DEEP
from steplog.read.lines import MAX_NESTING
from steplog.records.errors import require

yaml = require("yaml", "view")

_MOST_VALUES = 200_000  # aliases can multiply a few lines into billions of values
_STANDARD = "tag:yaml.org,2002:"
_TYPED = ("null", "bool", "int", "float")
_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")  # a string, to YAML 1.1
# Where a dumped object keeps its data: dict subclasses, OmegaConf's nodes, and most others.
_CONTENTS = ("dictitems", "listitems", "_content", "_val", "state")


def parse(text: str) -> Any:
    """The first document. Raises ValueError with the reason, which never quotes the text."""
    try:
        root = next(yaml.compose_all(text, yaml.SafeLoader), None)
        return None if root is None else _Tree().convert(root, ())
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except (yaml.YAMLError, OverflowError) as error:  # the latter from an escape such as \U9999...
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise ValueError(f"it is not YAML{place}") from None


class _Tree:
    def __init__(self) -> None:
        self._room = _MOST_VALUES
        self._scalars = yaml.constructor.SafeConstructor()

    def convert(self, node: Any, parents: tuple[Any, ...]) -> Any:
        self._room -= 1
        if self._room < 0:
            raise ValueError(f"it expands to over {_MOST_VALUES:,} values")
        tag = node.tag.removeprefix(_STANDARD)
        if isinstance(node, yaml.ScalarNode):
            return self._scalar(node, tag)
        if node in parents:
            return "<a reference to itself>"
        if len(parents) >= MAX_NESTING:
            raise ValueError(TOO_DEEP)
        if tag.startswith("python/") and (":numpy." in tag or ":torch._utils." in tag):
            return f"<{tag.partition(':')[2]}>"  # its data is pickled bytes
        parents = (*parents, node)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, tag, parents)
        items = [self.convert(item, parents) for item in node.value]
        return posixpath.join("", *map(str, items)) if ":pathlib." in tag else items

    def _mapping(self, node: Any, tag: str, parents: tuple[Any, ...]) -> Any:
        if tag.startswith("python/object"):
            fields = {key.value: item for key, item in node.value if isinstance(key.value, str)}
            if name := next((name for name in _CONTENTS if name in fields), None):
                return self.convert(fields[name], parents)
        merged: dict[str, Any] = {}
        own = {}
        for key, item in node.value:
            value = self.convert(item, parents)
            if key.tag == f"{_STANDARD}merge":
                for base in value if isinstance(value, list) else [value]:
                    merged = base | merged if isinstance(base, dict) else merged
            else:
                name = key.value if isinstance(key.value, str) else self.convert(key, parents)
                own[str(name)] = value
        return merged | own

    def _scalar(self, node: Any, tag: str) -> Any:
        if tag in _TYPED:
            try:
                return getattr(self._scalars, f"construct_yaml_{tag}")(node)
            except (ValueError, LookupError, OverflowError):
                return node.value
        if tag.startswith(("python/name:", "python/module:")):
            return tag.partition(":")[2]
        if tag == "binary":
            return "<bytes>"
        is_float = tag == "str" and not node.style and _EXPONENT.fullmatch(node.value[:100])
        return float(node.value) if is_float and len(node.value) <= 100 else node.value

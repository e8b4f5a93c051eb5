"""DLLogger's arguments, apart from it because config schemas must load without Lightning."""

from dataclasses import dataclass


@dataclass
class DLLoggerParams:
    """The arguments of `DLLogger`, with their usual values."""

    verbose: bool | None = False
    stdout: bool | None = False
    json_file: str | None = "./dllogger.json"

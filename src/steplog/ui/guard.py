"""Who may ask."""

import ipaddress
import secrets
from collections.abc import Iterable
from urllib.parse import urlsplit


class Guard:
    """With a token, every request must carry it. Without, it must name this machine.

    Another site can point its own name at 127.0.0.1, and a browser then lets it read the answers.
    The Host header gives that away. Its port is free, since a tunnel may change it.
    """

    def __init__(self, token: str | None, allowed: Iterable[str] = ()) -> None:
        self._token = token
        self._allowed = {"localhost", *map(_name, allowed)} - {""}

    def refusal(self, host: str, token: str) -> str | None:
        """Why a request is refused, or None."""
        if self._token is not None:
            if secrets.compare_digest(token.encode(errors="replace"), self._token.encode()):
                return None
            return "the token is missing or wrong: open the address that steplog ui printed"
        name = _name(host)
        if name in self._allowed or _is_loopback(name):
            return None
        return (
            f"the host {name!r:.100} is not allowed: if it is your proxy, name it in --allow-host"
        )


def _name(host: str) -> str:
    try:
        return urlsplit(host if "://" in host else f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False

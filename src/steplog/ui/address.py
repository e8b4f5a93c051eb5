"""Where the dashboard listens, and who may ask it."""

import contextlib
import errno
import ipaddress
import os
import secrets
import socket
import sys
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from steplog.records.errors import SteplogError

USUAL_PORT = 7007
_PORTS_TRIED = 50


@dataclass(frozen=True)
class Address:
    """A listening socket. It has a token unless only this machine can reach it."""

    socket: socket.socket
    name: str
    port: int
    token: str | None

    @property
    def url(self) -> str:
        host = f"[{self.name}]" if ":" in self.name else self.name
        return f"http://{host}:{self.port}/" + (f"?token={self.token}" if self.token else "")


@contextlib.contextmanager
def listen(host: str, port: int | None) -> Iterator[Address]:
    """Listen on this port, or with None on the first free one from the usual."""
    with _bind(host.strip("[]"), port) as bound:
        name, number = bound.getsockname()[:2]
        address = ipaddress.ip_address(name)
        token = None if address.is_loopback else secrets.token_urlsafe(24)
        yield Address(
            bound, socket.gethostname() if address.is_unspecified else name, number, token
        )


def _bind(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    ports = range(USUAL_PORT, USUAL_PORT + _PORTS_TRIED) if port is None else [port]
    for number in ports:
        try:
            bound = socket.create_server((host, number), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise SteplogError(f"cannot listen on {host}: {error.strerror}") from None
        else:
            # Connections inherit this. Without it each answer waits 40 ms for a delayed ACK.
            bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return bound
    taken = f"ports {ports[0]} to {ports[-1]} are" if port is None else f"port {port} is"
    raise SteplogError(
        f"{taken} in use on {host}; choose another with --port, or any with --port 0"
    )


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


def open_browser(url: str) -> None:
    """Open a window if there is a screen. Over SSH, a text browser would take the terminal."""
    has_screen = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    if has_screen or sys.platform in ("darwin", "win32"):
        import webbrowser

        # Some browsers' commands return only when their window closes.
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

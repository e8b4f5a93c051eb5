"""Posting notices to a webhook, within a rate. No error here holds the address."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import unquote, urlsplit

import orjson

from steplog.records.errors import SteplogError
from steplog.records.version import __version__
from steplog.sinks.webhook.shapes import SHAPES, Notice, Shape, payload, shape_of

BURST = 5
SECONDS_A_NOTICE = 60.0
_TIMEOUT = 10.0
_MOST_URGENT = 20


class RefusedError(SteplogError):
    """The server will not take this request, however often it is made."""


class Webhook:
    """Sends BURST notices at once, and then one a minute.

    Urgent notices wait in order, ahead of the others. Of the others only the newest waits, and it
    says how many it replaced.
    """

    def __init__(
        self, url: str, shape: Shape | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        _check(url)
        if shape is not None and shape not in SHAPES:
            raise ValueError(f"shape must be one of {', '.join(SHAPES)}, not {shape!r:.40}")
        self._url, self._shape, self._clock = url, shape or shape_of(url), clock
        self._credit, self._at = float(BURST), clock()
        self._urgent: deque[Notice] = deque()
        self._plain: deque[Notice] = deque()

    @property
    def waiting(self) -> bool:
        """Whether a notice has yet to be sent."""
        return bool(self._urgent or self._plain)

    def clear(self) -> None:
        """Forget the notices that wait."""
        self._urgent.clear()
        self._plain.clear()

    def add(self, notice: Notice, *, urgent: bool = False) -> None:
        """Queue a notice for `send`."""
        queue, most = (self._urgent, _MOST_URGENT) if urgent else (self._plain, BURST)
        _push(queue, notice, most)

    def send(self, *, last: bool = False) -> None:
        """Post what the rate allows or, the `last` time, up to BURST more. Raises if that fails."""
        now = self._clock()
        earned = min(BURST, self._credit + (now - self._at) / SECONDS_A_NOTICE)
        self._credit, self._at = BURST if last else earned, now
        # Plain notices leave some of the credit, so that a flood of them delays no urgent one.
        for queue, spare in ((self._urgent, 0), (self._plain, 0 if last else 1)):
            while queue and self._credit >= 1 + spare:
                if last and queue is self._plain:
                    _push(queue, queue.pop(), 1)
                try:
                    self._post(queue[0])
                except RefusedError:
                    queue.popleft()
                    raise
                queue.popleft()
                self._credit -= 1
        if self._plain:
            _push(self._plain, self._plain.pop(), 1)

    def _post(self, notice: Notice) -> None:
        import base64
        import http.client
        import urllib.error
        import urllib.request as web

        parts = urlsplit(self._url)
        headers = {"Content-Type": "application/json", "User-Agent": f"steplog/{__version__}"}
        login, _, host = parts.netloc.rpartition("@")
        if login:
            headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
        body = orjson.dumps(payload(notice, self._shape))
        request = web.Request(parts._replace(netloc=host).geturl(), body, headers)
        # No handler follows a redirect: that would drop the body, and tell another host the secret.
        opener = web.OpenerDirector()
        for handler in (web.ProxyHandler, web.HTTPHandler, web.HTTPSHandler):
            opener.add_handler(handler())
        try:
            with opener.open(request, timeout=_TIMEOUT) as response:
                status = response.status
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            reason = getattr(cause, "strerror", None) or type(cause).__name__
            raise SteplogError(f"the webhook could not be reached: {reason}") from None
        if status >= 300:
            passing = status in (408, 429) or status >= 500
            raise (SteplogError if passing else RefusedError)(f"the webhook answered {status}")


def _push(queue: deque[Notice], notice: Notice, most: int) -> None:
    skipped = notice.skipped
    while len(queue) >= most:
        skipped += 1 + queue.pop().skipped
    queue.append(replace(notice, skipped=skipped))


def _check(url: object) -> None:
    try:
        parts = urlsplit(url) if isinstance(url, str) else None
        usable = parts and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not all("!" <= character <= "~" for character in str(url)):
        raise ValueError(
            "a webhook's URL starts with http:// or https://, and is ASCII with no space"
        )

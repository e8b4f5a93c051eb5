"""Finds secrets by the key they stand under, by their shape, and by their known value."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

REDACTED = "[redacted]"

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_ENDINGS = (
    *("password", "passwords", "passwd", "passphrase", "secret", "secrets", "credential"),
    *("credentials", "authorization", "apikey", "apikeys", "accesskey", "secretkey"),
    *("privatekey", "authkey", "accountkey", "licensekey", "signingkey", "encryptionkey"),
    *("wandbkey", "openaikey", "cometkey", "webhook", "webhookurl", "connectionstring"),
)
_SECRET_LAST_WORDS = frozenset({"auth", "cookie", "dsn"})
_TOKENIZER_WORDS = frozenset(
    {"bos", "eos", "eot", "eod", "sos", "pad", "padding", "unk", "unknown", "oov", "sep", "cls"}
    | {"mask", "blank", "start", "end", "stop", "special", "delimiter", "placeholder", "class"}
    | {"image", "video", "audio", "boi", "eoi", "prefix", "suffix", "middle", "initializer"}
    | {"per", "first", "last", "next", "target", "lang", "task", "think", "query", "document"}
)
_MARKUP = re.compile(r"<.*>|\[.*\]|\W*", re.DOTALL)
_SHORTEST_KNOWN = 8

# Every pattern starts at a word's edge or a literal, so that long texts take linear time.
_SHAPES = re.compile(
    r"(?<![\w-])(?:"
    r"hf_[A-Za-z0-9]{20,}|sk-(?=[\w-]{0,200}[A-Za-z0-9]{16})[\w-]{20,}|gh[pousr]_[A-Za-z0-9]{20,}"
    r"|github_pat_\w{20,}|glpat-[\w-]{20,}|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{30,}"
    r"|xox[abeprs]-[\w-]{10,}|wandb_v1_[\w-]{20,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"
    r"|(?<=Bearer )[\w.~+/=-]{8,}"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+|(?<=/api/webhooks/)[\w/-]+"
    r"|(?<=://)[\w.~%-]{20,}(?=@)"
)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/]+(?=@)")
_URL_PARAMETER = re.compile(r"([?&](?:key|sig|[\w-]{0,20}signature)=)[^\s&#'\"]+", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"(?<![\w.-])([\w.-]++)(?:=|['\"]\s?:\s?|: | = )")
_ASSIGNED = re.compile(r"'([^'\n]*)'|\"([^\"\n]*)\"|((?:Basic |Bearer )?[^\s&,;'\")}]+)")


def is_secret(key: str, value: object) -> bool:
    """Whether a value under this key is a secret. `num_tokens` and `eos_token` are not."""
    if value is None or isinstance(value, bool) or value == "":
        return False
    words = [word.lower() for word in _WORDS.findall(key[-100:])]
    if not words:
        return False
    if "".join(words).endswith(_SECRET_ENDINGS):
        return True
    if not isinstance(value, str) or value.lower() in ("true", "false", "none", "null"):
        return False
    if words[-1] in _SECRET_LAST_WORDS:
        return True
    return (
        words[-1].endswith("token")
        and _TOKENIZER_WORDS.isdisjoint([*words[-2:-1], words[-1].removesuffix("token")])
        and not _MARKUP.fullmatch(value)
    )


class Redactor:
    """Removes secrets from configs, command lines and free text.

    It remembers each secret it meets, and those in the environment, so that the same value is
    also removed where nothing else gives it away, such as in a traceback.
    """

    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        self._known: tuple[str, ...] = ()
        for name, value in environ.items():
            if is_secret(name, value) and not value.startswith("/"):  # a path to a key file
                self._learn(value)

    def tree(self, value: Any) -> Any:
        """A redacted copy of JSON data."""
        # Two passes, because a secret may be repeated before the key that gives it away.
        return self._scrub(self._hide(value))

    def command(self, arguments: Sequence[str]) -> list[str]:
        """A redacted command line."""
        redacted: list[str] = self.tree(list(arguments))
        return redacted

    def text(self, text: str) -> str:
        """Free text without its secrets."""
        for secret in self._known:
            text = text.replace(secret, REDACTED)
        text = _SHAPES.sub(REDACTED, text)
        text = _URL_PASSWORD.sub(rf"\1{REDACTED}", text)
        text = _URL_PARAMETER.sub(rf"\1{REDACTED}", text)
        return _hide_assignments(text)

    def _hide(self, value: Any, secret: bool = False) -> Any:
        if isinstance(value, dict):
            return {k: self._hide(v, secret or is_secret(k, v)) for k, v in value.items()}
        if isinstance(value, list):
            pairs = zip([None, *value], value, strict=False)
            return [self._hide_argument(before, item, secret) for before, item in pairs]
        if not secret or value is None or isinstance(value, bool):
            return value
        self._learn(str(value))
        return REDACTED

    def _hide_argument(self, before: object, item: Any, secret: bool) -> Any:
        """A list's item, which may be an argument: `--token abc` or `hub.token=abc`."""
        if isinstance(item, str) and not secret:
            name, equals, value = item.partition("=")
            if isinstance(before, str) and before.startswith("-") and "=" not in before:
                secret = not item.startswith("--") and is_secret(before, item)
            if equals and not secret and " " not in name and "?" not in name:
                return f"{name}={self._hide(value, is_secret(name, value))}"
        return self._hide(item, secret)

    def _scrub(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self._scrub(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._scrub(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def _learn(self, secret: str) -> None:
        # A short value or a plain word would also match ordinary text.
        plain_word = secret.isalpha() and secret.islower() and len(secret) < 2 * _SHORTEST_KNOWN
        if len(secret) >= _SHORTEST_KNOWN and not plain_word and secret not in self._known:
            self._known = tuple(sorted((*self._known, secret), key=len, reverse=True))


def _hide_assignments(text: str) -> str:
    """Hide the value in `password=abc`, `token: abc` and `"api_key": "abc"`."""
    parts, done = [], 0
    for name in _ASSIGNMENT.finditer(text):
        if name.start() < done or not is_secret(name[1], "value"):
            continue
        value = _ASSIGNED.match(text, name.end())
        if value and is_secret(name[1], value[value.lastindex or 0]):
            start, end = value.span(value.lastindex or 0)
            parts += [text[done:start], REDACTED]
            done = end
    return "".join([*parts, text[done:]])

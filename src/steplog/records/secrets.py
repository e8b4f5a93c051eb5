"""Whether a value under a name is a secret.

Some names settle it, such as `password`. Others only hint, such as `*_key` and `*_token`, which
models use for ordinary things; under those, a value is a secret if it looks machine-made.
"""

import re

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ENDINGS = (
    *("password", "passwords", "passwd", "passphrase", "secret", "secrets", "credential"),
    *("credentials", "authorization", "apikey", "apikeys", "accesskey", "secretkey", "dbpass"),
    *("privatekey", "authkey", "accountkey", "licensekey", "signingkey", "encryptionkey", "dbpwd"),
    *("wandbkey", "webhook", "webhookurl", "connectionstring"),
)
_TOKEN_OWNERS = (
    *("hf", "hub", "huggingface", "auth", "access", "api", "refresh", "bearer", "session"),
    *("github", "gh", "gitlab", "slack", "wandb", "service", "security", "private", "secret"),
)
_HINTS = frozenset(
    {"key", "keys", "token", "tokens", "auth", "pass", "pwd", "password", "secret", "apikey"}
    | {"credentials", "cookie", "dsn"}
)
_SWITCHES = frozenset({"no", "use", "with", "without", "enable", "disable", "require"})
_PLACEHOLDER = re.compile(r"|<.*>|\[\w+\]|\{\w*\}?|\?\?\?|(?i:true|false|none|null)")
_RUN = re.compile(r"[A-Za-z0-9+]{12,}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name[-100:])]


def looks_random(value: object) -> bool:
    """Whether a value has the look of a generated key, and not that of a name or a path."""
    if not isinstance(value, str) or value.startswith(("/", "~", ".")) or " " in value:
        return False
    for run in _RUN.findall(value[:1000]):
        pieces = re.findall(r"\d+|[A-Z]?[a-z]+|[A-Z]+", run)
        if 4 * len(pieces) > len(run):  # words are longer than that
            return True
    return bool(_UUID.fullmatch(value))


def hints(name: str) -> bool:
    """Whether a random-looking value under this name is a secret."""
    return not _HINTS.isdisjoint(_words(name))


def settles(name: str, value: object) -> bool:
    """Whether the name alone makes this value, or all that it contains, a secret."""
    words = _words(name)
    if not words or words[0] in _SWITCHES or value is None or isinstance(value, bool):
        return False
    if isinstance(value, str) and _PLACEHOLDER.fullmatch(value):
        return False
    joined = "".join(words)
    if joined.endswith(_ENDINGS):
        return True
    if isinstance(value, list):
        return joined == "auth"
    owner = words[-1].removesuffix("token") or "".join(words[-2:-1])
    is_token = joined.endswith("token") and owner in ("", *_TOKEN_OWNERS)
    return isinstance(value, str) and is_token


def is_secret(name: str, value: object) -> bool:
    """`hf_token` is a secret. `num_tokens` and `eos_token` are not."""
    return settles(name, value) or (hints(name) and looks_random(value))

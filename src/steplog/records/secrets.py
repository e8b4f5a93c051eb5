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
    *("tracking", "mlflow", "comet", "neptune", "databricks", "telegram", "discord", "oauth"),
)
_SHORT_FOR_PASSWORD = ("pass", "pwd", "pw")
_PASSWORD_OWNERS = (
    *("db", "database", "sql", "mysql", "pg", "postgres", "mongo", "redis", "smtp", "mail"),
    *("email", "ftp", "ssh", "proxy", "registry", "admin", "root", "user", "login", "auth"),
)
_ABOUT_A_PASSWORD = frozenset(
    {"file", "path", "dir", "url", "env", "var", "name", "field", "column", "prompt", "policy"}
    | {"len", "length", "dataset", "data", "list", "stdin"}
)
_HINTS = frozenset(
    {"key", "keys", "token", "tokens", "auth", "pass", "pwd", "password", "secret", "apikey"}
    | {"credentials", "cookie", "dsn", "api"}
)
_SWITCHES = frozenset({"no", "use", "with", "without", "enable", "disable", "require"})
_PLACEHOLDER = re.compile(r"|<.*>|\[\w+\]|\{\w*\}?|\?\?\?|(?i:true|false|none|null)")
_PATH = re.compile(r"[~.$].*|.*[/\\].*")
_LONG_WORD = re.compile(r"[\w-]{20,}")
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
    if not words or value is None or isinstance(value, bool):
        return False
    # `use_auth_token` takes a token as well as True.
    if words[0] in _SWITCHES and not (isinstance(value, str) and _LONG_WORD.fullmatch(value)):
        return False
    if isinstance(value, str) and _PLACEHOLDER.fullmatch(value):
        return False
    joined = "".join(words)
    if joined.endswith(_ENDINGS):
        return True
    if isinstance(value, list):
        return joined == "auth"
    return isinstance(value, str) and (_names_token(words) or _names_password(words, value))


def _names_token(words: list[str]) -> bool:
    if len(words) == 2 and words[0] == "token":
        return words[1] in _TOKEN_OWNERS
    owner = words[-1].removesuffix("token") or "".join(words[-2:-1])
    return words[-1].endswith("token") and owner in ("", *_TOKEN_OWNERS)


def _names_password(words: list[str], value: str) -> bool:
    """`smtp_pass` and `password_db` do. `forward_pass`, `pass=2` and `pwd=/home/me` do not."""
    *before, last = words
    if last not in _SHORT_FOR_PASSWORD:
        return "password" in before and last not in _ABOUT_A_PASSWORD
    if before:
        return before[-1] in _PASSWORD_OWNERS
    is_count = value.isdigit() and len(value) < 4
    return not (is_count or (last == "pwd" and _PATH.fullmatch(value)))


def is_secret(name: str, value: object) -> bool:
    """`hf_token` is a secret. `num_tokens` and `eos_token` are not."""
    return settles(name, value) or (hints(name) and looks_random(value))

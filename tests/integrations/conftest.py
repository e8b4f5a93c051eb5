from haste import haste  # noqa: F401

"""What a finding is."""

from typing import Any, Literal

Kind = Literal[
    "nonfinite",
    "spike",
    "divergence",
    "overfit",
    "slowdown",
    "stalled",
    "failed",
    "killed",
    "resume_mismatch",
    "straggler",
    "damaged",
]
Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")


class Finding(dict[str, Any]):
    """One thing that happened to a run. It is a JSON object, whose fields are attributes too."""

    run: str
    kind: Kind
    severity: Severity
    key: str | None
    step: int | None
    message: str

    def __init__(
        self,
        run: str,
        kind: Kind,
        severity: Severity,
        key: str | None,
        step: int | None,
        message: str,
    ) -> None:
        super().__init__(run=run, kind=kind, severity=severity, key=key, step=step, message=message)

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

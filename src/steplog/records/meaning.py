"""What a series' name says of it."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

Goal = Literal["min", "max"]


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MIN = _set("""
    loss losses nll xent ce mse mae rmse mape error err perplexity ppl wer cer fid bpc bpb lpips
    brier
""")
_MAX = _set("""
    acc accuracy top1 top5 f1 auc auroc auprc bleu rouge rouge1 rouge2 rougel meteor recall
    precision iou miou dice map map50 ap ap50 ap75 r2 psnr ssim reward rew return returns score
    success em mcc pearson spearman
""")
_NEITHER = _set("scale scaler weight coef std var norm grad time runtime lr watch")
_RATES = _set("throughput fps mfu speed tflops")
_VALIDATION = _set("val valid validation eval dev")
_TIMING = _set("""
    time timing sec secs second seconds ms runtime duration eta throughput fps ips mfu speed
    latency mem memory gpu cpu timestamp tflops
""")


@lru_cache(maxsize=50_000)
def words(key: str) -> tuple[str, ...]:
    """The lower-case words of a name in any of the usual spellings."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", key)
    return tuple(re.findall(r"[^\W_]+", spaced.lower()))


def guess_goal(key: str) -> Goal | None:
    """Whether a series is best at its lowest or highest, where its name says so."""
    parts = words(key)
    if not _NEITHER.isdisjoint(parts) or is_timing(key):
        return None
    if not _MIN.isdisjoint(parts) or is_loss(key):
        return "min"
    return None if _MAX.isdisjoint(parts) else "max"


def is_speed(key: str) -> bool:
    """Whether it names a speed, of which more is better."""
    parts = words(key)
    return not _RATES.isdisjoint(parts) or ("per" in parts and parts[-1] in ("sec", "second"))


def is_loss(key: str) -> bool:
    """Whether it names a loss, and not a loss's scale or weight."""
    parts = words(key)
    named = any(part.endswith(("loss", "losses")) or part in ("nll", "xent") for part in parts)
    return named and _NEITHER.isdisjoint(parts)


def is_timing(key: str) -> bool:
    """Whether it measures the machine rather than the model."""
    return not _TIMING.isdisjoint(words(key)) or key.endswith("/s")


def split_of(key: str) -> Literal["train", "val", "test"]:
    """The data that a series was measured on."""
    parts = words(key)
    if not _VALIDATION.isdisjoint(parts):
        return "val"
    return "test" if "test" in parts else "train"


def metric_of(key: str) -> str:
    """The name without its split, which is equal for `train/loss`, `val_loss` and `loss`."""
    apart = _VALIDATION | {"test", "train", "training"}
    kept = [part for part in words(key) if part not in apart]
    if len(kept) > 1 and kept[-1] in ("step", "epoch"):  # Lightning's suffixes
        kept.pop()
    return "_".join(kept) or key


def by_importance(keys: Iterable[str]) -> list[str]:
    """Losses first, then other series with a goal, with validation ahead of the other splits."""

    def rank(key: str) -> tuple[int, ...]:
        group = 0 if is_loss(key) else 1 if guess_goal(key) else 2
        if group == 2 and (is_timing(key) or key.startswith("watch") or key == "epoch"):
            group = 3
        if group >= 2:
            return (group,)
        split = ("val", "train", "test").index(split_of(key))
        return group, metric_of(key).count("_"), split, key.endswith("_step")

    return sorted(keys, key=rank)

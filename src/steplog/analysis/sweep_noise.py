"""Whether a difference between configs is more than the noise between their seeds."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_MOST_DEGREES = 200  # beyond which Student's t no longer changes


class Noise(NamedTuple):
    """The pooled standard deviation between runs of one config, and its degrees of freedom."""

    spread: float
    degrees: int

    def chance(self, difference: float, *counts: int) -> float:
        """How often noise alone gives so large a difference between means of these many runs."""
        error = self.spread * math.sqrt(sum(1 / count for count in counts))
        if not self.degrees or abs(difference) <= 1e-12 * error or not difference:
            return 1.0
        return _t_tails(abs(difference) / error, min(self.degrees, _MOST_DEGREES)) if error else 0.0


def pooled(groups: Iterable[Sequence[float]]) -> Noise:
    """The noise within groups of results."""
    repeated = [values for values in groups if len(values) > 1]
    degrees = sum(len(values) - 1 for values in repeated)
    parts = (statistics.stdev(values) * math.sqrt(len(values) - 1) for values in repeated)
    return Noise(math.hypot(*parts) / math.sqrt(degrees or 1), degrees)


def _t_tails(t: float, degrees: int) -> float:
    """Both tails of Student's t, by its finite series for whole degrees of freedom."""
    angle = math.atan(t / math.sqrt(degrees))
    sine, cosine, odd = math.sin(angle), math.cos(angle), degrees % 2
    term, total = cosine if odd else 1.0, 0.0
    for n in range(odd, degrees - 1, 2):
        total += term
        term *= cosine**2 * (n + 1) / (n + 2)
    return 1 - ((angle + sine * total) * 2 / math.pi if odd else sine * total)

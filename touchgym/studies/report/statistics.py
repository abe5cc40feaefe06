"""Estimates with 95% intervals, and significance tests."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Estimate:
    """A point estimate, with the bounds of its 95% interval if it has one."""

    value: float
    low: float | None = None
    high: float | None = None


def estimate_proportion(successes: float, trials: float) -> Estimate:
    """Return `successes / trials`, with Wilson's interval."""
    proportion = successes / trials
    spread = stats.norm.ppf(0.975) ** 2 / trials  # z^2 / n
    centre = (proportion + spread / 2) / (1 + spread)
    half_width = math.sqrt(spread * (proportion * (1 - proportion) + spread / 4)) / (1 + spread)
    low = float(np.clip(centre - half_width, 0, proportion))
    high = float(np.clip(centre + half_width, proportion, 1))
    return Estimate(proportion, low, high)


def estimate_mean(values: Sequence[float]) -> Estimate:
    """Return the mean of independent `values`, with Student's interval if there are two or more."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean)
    half_width = float(stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / math.sqrt(len(values)))
    return Estimate(mean, mean - half_width, mean + half_width)


@dataclass(frozen=True)
class PairedCounts:
    """The counts of episodes in which both, only the first, only the second and neither of two policies succeeded."""

    both: float
    only_first: float
    only_second: float
    neither: float

    @classmethod
    def from_successes(cls, first: Sequence[bool | None], second: Sequence[bool | None]) -> "PairedCounts":
        pairs = list(zip(first, second, strict=True))
        return cls(
            both=pairs.count((True, True)),
            only_first=pairs.count((True, False)),
            only_second=pairs.count((False, True)),
            neither=pairs.count((False, False)),
        )

    @classmethod
    def average_counts(cls, tables: Sequence["PairedCounts"]) -> "PairedCounts":
        return cls(*np.mean([astuple(table) for table in tables], axis=0).tolist())

    @property
    def difference(self) -> Estimate:
        """The first success rate minus the second, with Newcombe's interval for paired proportions."""
        total = self._total
        first = estimate_proportion(self.both + self.only_first, total)
        second = estimate_proportion(self.both + self.only_second, total)
        assert first.low is not None and first.high is not None
        assert second.low is not None and second.high is not None
        correlation = self._compute_correlation()

        def combine_margins(one: float, other: float) -> float:
            return math.sqrt(max(one**2 - 2 * correlation * one * other + other**2, 0))

        value = (self.only_first - self.only_second) / total
        low = value - combine_margins(first.value - first.low, second.high - second.value)
        high = value + combine_margins(first.high - first.value, second.value - second.low)
        return Estimate(value, low, high)

    @property
    def _total(self) -> float:
        return self.both + self.only_first + self.only_second + self.neither

    def _compute_correlation(self) -> float:
        """Return the phi coefficient of the 2 x 2 table, with a continuity correction if it is positive."""
        marginal_product = (
            (self.both + self.only_first)
            * (self.only_second + self.neither)
            * (self.both + self.only_second)
            * (self.only_first + self.neither)
        )
        if not marginal_product:
            return 0
        determinant = self.both * self.neither - self.only_first * self.only_second
        if determinant > 0:
            determinant = max(determinant - self._total / 2, 0)
        return determinant / math.sqrt(marginal_product)

    @property
    def p_value(self) -> float:
        """The p-value of McNemar's exact test."""
        discordant_count = self.only_first + self.only_second
        return float(stats.binomtest(self.only_first, discordant_count).pvalue) if discordant_count else 1.0


def compute_sign_flip_p_value(differences: Sequence[int]) -> float:
    """Return the exact two-sided p-value of a sum of independent integers that are each as likely to have either sign.

    For differences in {-1, 0, 1}, this is McNemar's exact test.
    """
    magnitude_counts = Counter(abs(difference) for difference in differences if difference)
    distribution = np.ones(1)  # of the sum of the positive differences
    for magnitude, count in magnitude_counts.items():
        probabilities = np.zeros(magnitude * count + 1)
        probabilities[::magnitude] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        distribution = np.convolve(distribution, probabilities)
    positive_sum = sum(difference for difference in differences if difference > 0)
    negative_sum = positive_sum - sum(differences)
    return min(2 * float(distribution[: min(positive_sum, negative_sum) + 1].sum()), 1.0)


def compute_t_test_p_value(values: Sequence[float], min_deviation: float) -> float:
    """Return Student's two-sided p-value for a mean of 0. The standard deviation is at least `min_deviation`."""
    standard_error = max(float(np.std(values, ddof=1)), min_deviation) / math.sqrt(len(values))
    return 2 * float(stats.t.sf(abs(np.mean(values)) / standard_error, len(values) - 1))


def adjust_holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm's adjusted p-values, which bound the probability of any false positive among the tests."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted.tolist()

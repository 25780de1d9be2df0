"""Find episodes that start at too many sites together to be a coincidence, and what those sites share."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp, lgamma, log
from operator import attrgetter, itemgetter
from typing import NamedTuple

from exerciser.core.periods import DAY, HOUR, QUARTER_HOUR
from exerciser.health.incidents.episodes import BASELINE_SECONDS, MAX_GAP_SECONDS, MIN_RATE_RATIO, Episode
from exerciser.models.incidents import Incident

MIN_SITE_COUNT = 3
# A week at 200 sites has about 100,000 tested windows.
MAX_LOG_PROBABILITY = log(2e-7)
_STATE_WINDOWS = (QUARTER_HOUR, 2 * QUARTER_HOUR, HOUR)
_ERROR_WINDOWS = (QUARTER_HOUR, HOUR, 4 * HOUR, DAY)
MIN_AFFECTED_SHARE, MAX_UNAFFECTED_SHARE = 0.8, 0.2


class Factor(NamedTuple):
    """An attribute that sites can share. `value` may be private; `label` is public."""

    name: str
    value: str
    label: str


@dataclass(frozen=True)
class SitePopulation:
    """The sites that were tested, with their factors, and the time at which their history begins."""

    factors_by_site: Mapping[int, Sequence[Factor]]
    observed_since: int

    @cached_property
    def factor_counts(self) -> Counter[Factor]:
        return Counter(factor for factors in self.factors_by_site.values() for factor in factors)

    def find_common_factors(self, site_ids: Collection[int]) -> dict[str, str]:
        """Return the label, by name, of each factor that most of `site_ids` have and few other sites do."""
        counts = Counter(factor for site_id in site_ids for factor in self.factors_by_site.get(site_id, ()))
        unaffected_count = len(self.factors_by_site) - len(site_ids)
        return {
            factor.name: factor.label
            for factor, count in counts.items()
            if unaffected_count > 0
            and count >= MIN_AFFECTED_SHARE * len(site_ids)
            and self.factor_counts[factor] - count <= MAX_UNAFFECTED_SHARE * unaffected_count
        }


def find_clusters(
    episodes: Collection[Episode], population: SitePopulation, since: int
) -> list[list[Episode]]:
    """Return disjoint groups of episodes that start together, at or after `since`.

    Earlier episodes only provide the baseline rate.
    """
    groups = defaultdict(list)
    for episode in sorted(episodes, key=attrgetter("since")):
        detail = episode.detail if episode.kind == Incident.Kind.SYSTEM else ""
        groups[episode.kind, episode.cause, episode.message_digest, detail].append(episode)
    clusters: list[list[Episode]] = []
    for (kind, *_), group in groups.items():
        if kind == Incident.Kind.SYSTEM:
            clusters += _group_overlapping([episode for episode in group if episode.until >= since])
        elif len(group) >= MIN_SITE_COUNT:
            clusters += _select_clusters(group, population, since)
    return clusters


def _group_overlapping(episodes: list[Episode]) -> list[list[Episode]]:
    groups: list[list[Episode]] = []
    until = 0
    for episode in episodes:
        if not groups or episode.since > until + MAX_GAP_SECONDS:
            groups.append([])
        groups[-1].append(episode)
        until = max(until, episode.until)
    return groups


def _select_clusters(
    episodes: list[Episode], population: SitePopulation, since: int
) -> Iterator[list[Episode]]:
    """Yield the significant windows, least probable first, except those that overlap a yielded one."""
    site_count = len(population.factors_by_site)
    sustained = [episode for episode in episodes if episode.is_sustained]
    candidates = list(_scan_windows(episodes, episodes, 1, population, since))
    if len(sustained) < len(episodes):
        candidates += _scan_windows(sustained, sustained, 1, population, since)
    episodes_by_factor = defaultdict(list)
    for episode in sustained:
        for factor in population.factors_by_site[episode.site_id]:
            episodes_by_factor[factor].append(episode)
    for factor, subset in episodes_by_factor.items():
        if (share := population.factor_counts[factor] / site_count) < 1:
            candidates += _scan_windows(subset, sustained, share, population, since)
    selected: set[Episode] = set()
    for _, subset, window in sorted(candidates, key=itemgetter(0)):
        if selected.isdisjoint(cluster := subset[window]):
            selected.update(cluster)
            yield cluster


def _scan_windows(
    episodes: list[Episode],
    baseline: list[Episode],
    site_share: float,
    population: SitePopulation,
    since: int,
) -> Iterator[tuple[float, list[Episode], slice]]:
    """Yield `(log_probability, episodes, window)` for each window in which improbably many sites start one.

    `episodes` are those of `baseline` at a subset of the sites, which is `site_share` of them.
    """
    if len(episodes) < MIN_SITE_COUNT:
        return
    starts, baseline_starts = ([episode.since for episode in group] for group in (episodes, baseline))
    site_ids = [episode.site_id for episode in episodes]
    windows = _ERROR_WINDOWS if episodes[0].kind == Incident.Kind.ERROR else _STATE_WINDOWS
    for start in dict.fromkeys(starts[bisect_left(starts, since) :]):
        first = bisect_left(starts, start)
        baseline_seconds = min(max(start - population.observed_since, HOUR), BASELINE_SECONDS)
        baseline_count = bisect_left(baseline_starts, start) - bisect_left(
            baseline_starts, start - baseline_seconds
        )
        for seconds in windows:
            last = bisect_left(starts, start + seconds)
            exposure = site_share * seconds / baseline_seconds
            min_count = max(MIN_SITE_COUNT, MIN_RATE_RATIO * exposure * baseline_count)
            if last - first >= min_count and (count := len(set(site_ids[first:last]))) >= min_count:
                log_probability = compute_log_binomial_tail(
                    count, count + baseline_count, exposure / (1 + exposure)
                )
                if log_probability <= MAX_LOG_PROBABILITY:
                    yield log_probability, episodes, slice(first, last)


def compute_log_binomial_tail(count: int, trial_count: int, probability: float) -> float:
    """Return the logarithm of P(X >= `count`) for a binomial X. `count` must be above the mean of X.

    This is the exact test of whether two Poisson rates are equal, so a short baseline is weak evidence.
    """
    terms = [
        lgamma(trial_count + 1) - lgamma(value + 1) - lgamma(trial_count - value + 1)
        + value * log(probability) + (trial_count - value) * log(1 - probability)
        # At MIN_RATE_RATIO times the mean, later terms are negligible.
        for value in range(count, min(count + 10, trial_count) + 1)
    ]  # fmt: skip
    return terms[0] + log(sum(exp(term - terms[0]) for term in terms))

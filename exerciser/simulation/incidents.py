"""The incidents that are planted in simulated history, in the three days before its creation."""

from collections.abc import Callable
from dataclasses import dataclass

from exerciser.core.arrays import BoolArray, IntArray
from exerciser.core.periods import HOUR, Period, floor_timestamp
from exerciser.models.simulations import Simulation

INSTITUTION_COUNT = 60
EXPIRED_CREDENTIAL_FILE = "/simulated/token"


@dataclass(frozen=True)
class PlantedIncident:
    hours_before_creation: int
    duration_hours: int
    affects_site: Callable[[int], bool]
    """Takes `Simulation.number`."""

    def get_period(self, created_at: int) -> Period:
        since = floor_timestamp(created_at) - self.hours_before_creation * HOUR
        return Period(since, since + self.duration_hours * HOUR)

    def build_mask(self, simulation: Simulation, time: IntArray) -> BoolArray:
        period = self.get_period(simulation.created_at)
        return (period.since <= time) & (time < period.until) & self.affects_site(simulation.number)


# The first three sites are those of the sandbox. Of 200 sites, these affect 40, 4 and 50.
WIDESPREAD_ERROR = PlantedIncident(66, 4, lambda number: number <= 3 or (number > 15 and number % 5 == 0))
INSTITUTION_OUTAGE = PlantedIncident(47, 3, lambda number: number % INSTITUTION_COUNT == 1)
EXPIRED_CREDENTIAL = PlantedIncident(30, 2, lambda number: number % 8 in (2, 3))

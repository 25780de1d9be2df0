"""Random signals that are pure functions of time, so that a history can be generated in parts."""

from zlib import crc32

import numpy as np

from exerciser.core.arrays import BoolArray, FloatArray, IntArray
from exerciser.core.periods import QUARTER_HOUR, Period


class RandomSignals:
    """Each `name` selects an independent signal. Times are Unix seconds."""

    def __init__(self, *seed: int) -> None:
        self._seed = seed

    def generate_uniform(self, name: str, indices: IntArray) -> FloatArray:
        """Return the elements at `indices` of an infinite sequence of values in [0, 1)."""
        if not len(indices):
            return np.empty(0)
        first = int(indices.min())
        bit_generator = np.random.PCG64([*self._seed, crc32(name.encode())]).advance(first)
        values: FloatArray = np.random.Generator(bit_generator).random(indices.max() - first + 1)
        return values[indices - first]

    def generate_noise(self, name: str, time: IntArray, knot_interval: int) -> FloatArray:
        """Return piecewise linear noise, with a knot of mean 0 and variance 1 every `knot_interval`."""
        index, offset = np.divmod(time + crc32(f"{self._seed}{name}".encode()), knot_interval)
        left, right = self.generate_uniform(name, np.concatenate([index, index + 1])).reshape(2, -1)
        noise: FloatArray = (left + (right - left) * offset / knot_interval - 0.5) * 12**0.5
        return noise

    def generate_episode_mask(
        self, name: str, time: IntArray, interval: int, mean_duration: int, excluded: Period
    ) -> BoolArray:
        """Mask one episode per `interval` seconds, except episodes that overlap `excluded`."""
        index = time // interval
        duration = QUARTER_HOUR - mean_duration * np.log1p(-self.generate_uniform(f"{name} duration", index))
        duration = np.minimum(duration, interval)
        start = index * interval + self.generate_uniform(f"{name} start", index) * (interval - duration)
        end = start + duration
        mask: BoolArray = (
            (start <= time) & (time < end) & ((end <= excluded.since) | (start >= excluded.until))
        )
        return mask

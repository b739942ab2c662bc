"""How much of some work each device gets. Nothing here touches a device or a clock.

Work goes in rounds, and each is split by the devices' measured speeds. Sharing can be slower than
the fastest device alone, as when two drivers use the same cores. After such a round, the fastest
works alone for long enough to make the loss negligible, and then tries again. Shared rounds begin
short and grow either way, since a short one may lose only through the fixed cost of each piece.
"""

from collections.abc import Sequence

SHORTEST_ROUND = 0.02  # seconds; a shorter one would mostly measure noise
_SETTLED = 1.3  # a longer round that raises the speed by less was long enough to show it
_LONGEST_ROUND = 0.5
_NOT_WORTH_SHARING = 0.001  # seconds
_PAUSE = 50  # seconds alone for each second lost
_LEAST_SPEED = 1 / 8  # of the fastest device's; a slower one can gain little and lose much
_SHARED_IN_A_ROW = 16  # rounds, after which the fastest device is measured alone again


class SpeedSplit:
    """Plans the rounds of `count` devices. The first works alone until others are admitted."""

    def __init__(self, count: int) -> None:
        self.awaited = set(range(1, count))  # the devices that have yet to be admitted or dropped
        self.speeds = [0.0] * count  # units a second
        self.fastest = 0
        self._alone = 0.0  # the fastest device's speed in its last round alone
        self._is_settled = False  # whether that round was long enough to show its speed
        self._rounds, self._shared_left = 0, 0
        self._length, self._pause = SHORTEST_ROUND, 0.0

    def admit(self, device: int, speed: float) -> None:
        """Take in a device that is ready. A speed of 0 leaves it out."""
        self.awaited.discard(device)
        self.speeds[device] = speed
        self._find_fastest()

    def plan(self, left: int) -> list[int]:
        """Return each device's units in the next round, of the `left` that remain."""
        helping = [s if s >= _LEAST_SPEED * max(self.speeds) else 0 for s in self.speeds]
        is_alone = not self.awaited and sum(helping) == helping[self.fastest]
        units = max(1, round(self._alone * max(self._pause, self._length)))
        units = left if left <= 1.5 * units or (is_alone and self._alone) else units
        shares = [0] * len(helping)
        if self._shared_left and not self._pause and left >= _NOT_WORTH_SHARING * self._alone:
            shares = [int(units * speed / sum(helping)) for speed in helping]
        shares[self.fastest] += units - sum(shares)
        return shares

    def skips(self, units: int) -> bool:
        """Tell whether the first device may do all these unmeasured, and if so count them."""
        if not self._shared_left or self.plan(units)[0] < units:
            return False
        self._pause = max(0.0, self._pause - units / self._alone)
        return True

    def record(self, shares: Sequence[int], seconds: Sequence[float], wall: float) -> None:
        """Take in a round that has ended, with each device's own time."""
        total, self._rounds = sum(shares), self._rounds + 1
        if self._rounds == 1:  # it has built the kernels
            return
        for device, units in enumerate(shares):
            if units:  # one stall must not leave a device out for good
                self.speeds[device] = max(units / seconds[device], self.speeds[device] / 2)
        if shares[self.fastest] == total:
            self._is_settled = total / wall < _SETTLED * self._alone
            if not self._is_settled and not self._pause:
                self._length = min(max(self._length, 2 * wall), _LONGEST_ROUND)
            self._alone, self._shared_left = total / wall, _SHARED_IN_A_ROW * self._is_settled
            self._pause = max(0.0, self._pause - wall)
        else:
            self._pause = _PAUSE * max(0.0, wall - total / self._alone)
            self._shared_left = 0 if self._pause else max(0, self._shared_left - 1)
            self._length = min(2 * self._length, _LONGEST_ROUND)
        self._find_fastest()

    def _find_fastest(self) -> None:
        best = max(range(len(self.speeds)), key=self.speeds.__getitem__)
        if self._is_settled and self.speeds[best] > 1.2 * self.speeds[self.fastest]:
            self.fastest, self._alone, self._shared_left = best, self.speeds[best], 0

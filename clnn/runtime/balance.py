"""How much of some work each device gets. Nothing here touches a device or a clock.

Work goes in rounds. One device leads, and alone it sets the pace to beat. A shared round may lose
time, as when devices compete for the same cores, so it runs only on credit: time that earlier
rounds have gained, or a small share of the time spent alone, this call's included. That bounds
what a slow device costs.
"""

from collections.abc import Sequence

_INTEREST = 0.03  # the most credit for a second alone; it halves with each clear loss
_LEAST_INTEREST = _INTEREST / 16
_FIRST_CREDIT = 0.02  # seconds, so that sharing is tried early
_MOST_CREDIT = 0.5
_RISK = 0.5  # the credit that a second of sharing takes, for each further device
TRIAL = 0.02  # seconds; a shorter round would mostly measure noise
_OVERHEADS = 8  # and one must be this many times as long as a round of one unit
_NOT_WORTH_SHARING = 0.001  # seconds
_MARGIN = 1.03  # what a measured round alone loses against work that is never interrupted
_WELL_AHEAD, _FAR_AHEAD = 1.2, 2
_STALE_ROUNDS = 24


class Balance:
    """For `count` devices, of which the first is expected to be the fastest."""

    def __init__(self, count: int) -> None:
        self.lead = 0
        self.awaited = set(range(1, count))  # the devices that have yet to be admitted or dropped
        self._rates = [0.0] * count  # units a second
        self._alone, self._alone_size, self._age = 0.0, 0, _STALE_ROUNDS
        self._credit, self._interest, self._seconds = _FIRST_CREDIT, _INTEREST, 0.0
        self._rounds, self._trial, self._risk = 0, TRIAL, _RISK * max(1, count - 1)
        self._rival = 0

    def admit(self, device: int, rate: float) -> None:
        """A device is ready, with its rate on a little work. A rate of 0 leaves it out."""
        self.awaited.discard(device)
        self._rates[device] = rate
        self._choose_lead()

    def plan(self, left: int) -> list[int]:
        """Each device's units in the next round, of the `left` that remain."""
        if not self._alone:
            return self._solo(1)
        if (shares := self._shared(left)) is None:
            return self._solo(self._sized(left, self._pause()))
        # The pace to beat must be recent, and from a round that is not much shorter.
        size = sum(shares)
        if self._age < _STALE_ROUNDS and size <= 8 * self._alone_size:
            return shares
        return self._solo(max(size // 4, min(size, self._sized(left, self._trial))))

    def rests(self, units: int) -> bool:
        """Whether the first device is to do all these, unmeasured. If so, they are booked."""
        if self.lead or self._rounds < 4 or not self._alone or self._shared(units):
            return False
        self._age = _STALE_ROUNDS
        self._earn(units / self._alone)
        return True

    def record(self, shares: Sequence[int], seconds: Sequence[float], wall: float) -> None:
        """A round has ended, with each device's own time."""
        total, self._rounds = sum(shares), self._rounds + 1
        if self._rounds == 1:  # it has built the kernels
            return
        if self._rounds == 2:
            self._trial = min(max(TRIAL, _OVERHEADS * wall), _MOST_CREDIT)
        for device, units in enumerate(shares):
            if units:
                self._rates[device] = units / seconds[device]
        if shares[self.lead] == total:
            self._alone, self._alone_size, self._age = total / wall, total, 0
            self._earn(wall)
        else:
            gain = total / (_MARGIN * self._alone or total / wall) - wall
            self._credit, self._age = min(self._credit + gain, _MOST_CREDIT), self._age + 1
            if gain > 0.1 * wall:
                self._interest = _INTEREST
            elif gain < -0.1 * wall:
                self._interest = max(self._interest / 2, _LEAST_INTEREST)
        self._choose_lead()

    def _earn(self, seconds: float) -> None:
        self._seconds += seconds
        self._credit = min(self._credit + self._interest * seconds, _MOST_CREDIT)

    def _choose_lead(self) -> None:
        """Another device leads once it is far ahead, or has twice in a row been well ahead."""
        best = max(range(len(self._rates)), key=self._rates.__getitem__)
        ahead = self._rates[best] / self._rates[self.lead] if self._alone else 0
        if ahead > (_WELL_AHEAD if best == self._rival else _FAR_AHEAD):
            self.lead, self._alone, self._age = best, self._rates[best], _STALE_ROUNDS
            self._trial = max(TRIAL, self._trial / ahead)
        self._rival = best if ahead > _WELL_AHEAD else self.lead

    def _pause(self) -> float:
        """How long the lead goes on alone before it looks again."""
        if self._rival != self.lead:
            return self._trial
        saving = 0 if self.awaited else (self._risk * self._trial - self._credit) / self._interest
        return max(saving, self._trial, self._seconds / 2)

    def _sized(self, left: int, seconds: float) -> int:
        """What the lead does in this time, or all that is left if that is not much more."""
        units = max(1, int(self._alone * seconds))
        return left if left <= 1.5 * units else units

    def _shared(self, left: int) -> list[int] | None:
        seconds = left / self._alone
        affordable = min(self._credit + self._interest * seconds, _MOST_CREDIT) / self._risk
        if seconds < _NOT_WORTH_SHARING or affordable < min(seconds, self._trial):
            return None
        size, together = self._sized(left, affordable), sum(self._rates)
        shares = [int(size * rate / together) for rate in self._rates]
        shares[self.lead] += size - sum(shares)
        return shares if shares[self.lead] < size else None

    def _solo(self, units: int) -> list[int]:
        return [units * (device == self.lead) for device in range(len(self._rates))]

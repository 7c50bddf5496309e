"""The network of one schedule: faults and delays drawn from its seed."""

import asyncio
import random

from onceward.testing.faults import Fault, Faults
from onceward.testing.simulation.record import Record

WRITE_FAULT_ODDS = 0.45
OUTAGE_AFTER_FAULT_ODDS = 0.15  # What broke a write often breaks its readback too.
READ_FAULT_ODDS = 0.004
SLOW_READ_ODDS = 0.04
LATENESS_S = (0.05, 0.5, 3.0, 15.0, 50.0)
_WRITE_FAULTS = (*Fault, Fault.LATE, Fault.LATE)
_READ_FAULTS = (Fault.UNREACHABLE, Fault.REFUSED, Fault.LOST_ANSWER, Fault.GARBLED, Fault.BAD_GATEWAY)


class Weather(Faults):
    def __init__(self, chance: random.Random, record: Record) -> None:
        super().__init__()
        self.calm = False
        self._chance, self._record = chance, record
        self._outage_until_s = 0.0

    def begin_outage(self) -> None:
        self.reads = self._chance.choice(_READ_FAULTS)
        self._outage_until_s = self._record.clock.elapsed_s() + self._chance.choice((0.5, 2.0, 8.0))

    def for_read(self) -> Fault | None:
        if self.calm:
            return None
        if self.reads and self._record.clock.elapsed_s() < self._outage_until_s:
            return self.reads
        return self._draw("read", READ_FAULT_ODDS, _READ_FAULTS)

    def for_write(self) -> Fault | None:
        self.late_s = self._chance.choice(LATENESS_S)
        fault = None if self.calm else self._draw("write", WRITE_FAULT_ODDS, _WRITE_FAULTS)
        if fault and self._chance.random() < OUTAGE_AFTER_FAULT_ODDS:
            self.begin_outage()
        return fault

    async def delay(self) -> None:
        """Most answers come at once, which is cheap. A slow one holds up its whole round."""
        if not self.calm and self._chance.random() < SLOW_READ_ODDS:
            await asyncio.sleep(self._chance.choice((0.01, 0.05, 0.4)))

    def _draw(self, what: str, odds: float, faults: tuple[Fault, ...]) -> Fault | None:
        if self._chance.random() >= odds:
            return None
        fault = self._chance.choice(faults)
        self._record.note(f"the {what} meets {fault}", f"fault {what} {fault}")
        return fault

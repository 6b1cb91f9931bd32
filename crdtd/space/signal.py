import trio


class Signal:
    """Wakes whoever waits at the time, as often as needed. Nearly free when nobody does."""

    def __init__(self) -> None:
        self._waiting = trio.lowlevel.ParkingLot()

    def fire(self) -> None:
        if self._waiting:
            self._waiting.unpark_all()

    async def wait(self) -> None:
        await self._waiting.park()

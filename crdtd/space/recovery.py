"""After damage, a space lacks documents that nobody deleted, until its peers bring them back."""

from collections.abc import Callable

from crdtd.errors import Recovering


class Recovery:
    def __init__(self) -> None:
        self.under_way = False
        self.waiting: set[Callable[[], None]] = set()
        """Called when it ends, or the store closes."""

    def check(self) -> None:
        """Call it before saying that something is absent."""
        if self.under_way:
            raise Recovering(
                "This space's store was damaged and is still being rebuilt, so what is missing "
                "may yet come back. Try again later; `crdtd status` says what it waits for."
            )

    def end(self) -> None:
        self.under_way = False
        self.release()

    def release(self) -> None:
        while self.waiting:
            self.waiting.pop()()

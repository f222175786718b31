"""What Ctrl-C, a request to terminate and a closed terminal do to a command."""

import signal
import sys
import time
from collections.abc import Callable

INTERRUPTED = 130
_ECHO_SECONDS = 0.2  # A wrapper such as `timeout` delivers one interrupt twice.


def _on_hang_up(handler: Callable[[int, object], None]) -> None:
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` ignores it.
        signal.signal(signal.SIGHUP, handler)


def exit_cleanly() -> None:
    """Let SIGTERM and SIGHUP unwind the program, so that the store is closed and no half-written file is left."""

    def leave(number: int, _: object) -> None:
        sys.exit(128 + number)

    signal.signal(signal.SIGTERM, leave)
    _on_hang_up(leave)


class Interrupts:
    """The signals during a run. The first raises KeyboardInterrupt, and a later Ctrl-C or SIGTERM calls `quit_now`.

    A hang-up never quits at once. It often comes twice, from the terminal and from the shell, and nobody asked for it.
    """

    def __init__(self, quit_now: Callable[[], None]) -> None:
        self._quit_now = quit_now
        self._stopping_since: float | None = None

    def install(self) -> None:
        signal.signal(signal.SIGINT, self._handle)
        signal.signal(signal.SIGTERM, self._handle)
        _on_hang_up(self._handle)

    def note_stopping(self) -> None:
        """The run is winding down, perhaps for an error, so the next signal is not the first."""
        if self._stopping_since is None:
            self._stopping_since = time.monotonic()

    def _handle(self, number: int, _: object) -> None:
        if self._stopping_since is None:
            self.note_stopping()
            raise KeyboardInterrupt
        if number in (signal.SIGINT, signal.SIGTERM) and time.monotonic() - self._stopping_since > _ECHO_SECONDS:
            self._quit_now()

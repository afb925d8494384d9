"""Ctrl-C and `kill` as an exception, so that unfinished outputs are removed on the way out."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Stopped(KeyboardInterrupt):
    """A signal asked the process to end."""

    def __init__(self, number: int) -> None:
        self.signal = number


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Within this a signal raises `Stopped`, even if a library turns that into another error."""
    received: list[int] = []

    def stop(number: int, _frame: FrameType | None) -> None:
        received.append(number)
        raise Stopped(number)

    is_main = threading.current_thread() is threading.main_thread()
    heeded = [n for n in _SIGNALS if is_main and signal.getsignal(n) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    except Exception:
        if received:
            raise Stopped(received[0]) from None
        raise
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)

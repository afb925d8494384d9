"""Ctrl-C and `kill` as an exception, so that unfinished outputs are removed on the way out."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_REPEAT_S = 0.1


class Stopped(KeyboardInterrupt):
    """A signal asked the process to end."""

    def __init__(self, number: int) -> None:
        self.signal = number


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Within this a signal raises `Stopped`, whatever a library then does with the exception.

    Some turn it into another error. Callbacks and finalisers, of which compiling runs many, drop
    it, so it is raised again until it is on its way out.
    """
    received: list[int] = []
    is_over = threading.Event()
    report_dropped = sys.unraisablehook

    def stop(number: int, _frame: FrameType | None) -> None:
        if is_over.is_set() or (received and sys.exception() is not None):
            return  # The cleaning up is not to be cut short.
        if not received:
            received.append(number)
            repeater.start()
        raise Stopped(received[0])

    def repeat() -> None:
        while not is_over.wait(_REPEAT_S):
            _thread.interrupt_main(signal.Signals(received[0]))

    def on_dropped(dropped: Any) -> None:
        if not received:
            report_dropped(dropped)

    repeater = threading.Thread(target=repeat, daemon=True)
    with ExitStack() as undo:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) != signal.SIG_IGN:
                undo.callback(signal.signal, number, signal.signal(number, stop))
        sys.unraisablehook = on_dropped
        undo.callback(setattr, sys, "unraisablehook", report_dropped)
        try:
            yield
        except Exception:
            if not received:
                raise
        finally:
            is_over.set()
            if repeater.is_alive():
                repeater.join()
    if received:
        raise Stopped(received[0])

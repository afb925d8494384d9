"""How long work reports its progress. Nothing is shown unless a caller sets a reporter."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Reporter = Callable[[str, int | None], AbstractContextManager[Advance]]


def silent(_label: str, _total: int | None) -> AbstractContextManager[Advance]:
    """The reporter that shows nothing."""
    return nullcontext(lambda _steps: None)


_reporter: ContextVar[Reporter] = ContextVar("reporter", default=silent)


def task(label: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Announce `total` steps of work; the context gives a function to call with steps done."""
    return _reporter.get()(label, total)


@contextmanager
def reporting(reporter: Reporter) -> Iterator[None]:
    """Send the tasks that this thread starts to `reporter`."""
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)

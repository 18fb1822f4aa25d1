"""Show on a terminal that work goes on, and let a design be interrupted without loss."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event


@contextmanager
def working(text: str) -> Iterator[Callable[[str], None]]:
    """A line with `text` and the time taken, which vanishes after. Yields what changes the text."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task(text)
        yield lambda text: display.update(task, description=text)


@contextmanager
def interruptible(acknowledge: Callable[[], None]) -> Iterator[Event]:
    """Yield an event that the first Ctrl-C sets. A second one acts as usual."""
    interrupted = Event()

    def note(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, usual)
        acknowledge()

    usual = signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, usual)

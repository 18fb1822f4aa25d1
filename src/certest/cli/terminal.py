"""What all commands share: their outputs, their error messages and their progress line."""

import io
import json
import math
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, TextIO

import typer

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_PLOT_FORMATS = (".png", ".pdf", ".svg")
_STANDARD_OUTPUT = Path("-")
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def say(text: str, stream: TextIO | None = None) -> None:
    """Print `text` with its control characters spelt out, so that users' text stays text."""
    stream = stream or sys.stdout
    visible = _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    print(visible.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


@contextmanager
def reported() -> Iterator[None]:
    """Turn a mistake into one message and exit status 1, and a warning into one line."""
    warnings.filterwarnings("ignore", module="openpyxl")  # it tells of features that hold no data
    usual = warnings.showwarning
    warnings.showwarning = lambda message, *_: say(f"Warning: {message}", sys.stderr)
    try:
        yield
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, MemoryError, RuntimeError) as error:
        message = str(error) or "There is not enough memory."
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        say(f"Error: {message}", sys.stderr)
        raise typer.Exit(1) from None
    finally:
        warnings.showwarning = usual


@dataclass(frozen=True)
class Outputs:
    """Where a command's results go."""

    json: bool
    csv: Path | None
    plot: Path | None
    rows: Path | None = None
    estimator: Path | None = None
    arrays: tuple[Path, ...] = ()
    with_data: bool = False  # whether a saved regression or plant holds its rows

    def check(self, inputs: Iterable[Path]) -> None:
        """Before any work, refuse an output that would fail or would destroy an input."""
        if self.with_data and not self.estimator:
            raise ValueError("--with-data also needs --save.")
        if self.plot and self.plot.suffix.lower() not in _PLOT_FORMATS:
            raise ValueError(f"The plot's name must end in .png, .pdf or .svg, unlike {self.plot}.")
        if (self.csv, self.rows).count(_STANDARD_OUTPUT) + self.json > 1:
            raise ValueError("Standard output takes one result only: --json, or one table.")
        tables = [path for path in (self.csv, self.rows) if path and path != _STANDARD_OUTPUT]
        for path in tables:
            if path.suffix.lower() in (".xlsx", ".xls", ".npy", ".npz", ".mat", ".json"):
                raise ValueError(f"{path} would hold CSV text; give it a name that ends in .csv.")
        files = [*tables, *self.arrays, *filter(None, (self.plot, self.estimator))]
        if len({path.resolve() for path in files}) < len(files):
            raise ValueError("Two outputs have the same name; give each its own.")
        sources = [path for path in inputs if path.exists()]
        for path in files:
            if path.exists() and any(map(path.samefile, sources)):
                raise ValueError(f"{path} is an input, and would be overwritten. Use another name.")
            if path.exists() and not path.is_file():
                raise ValueError(f"Cannot write {path}: it is a folder or a device, not a file.")
            if not os.access(path.resolve().parent, os.W_OK) or path.parent.is_file():
                raise ValueError(f"Cannot write {path}: its folder is missing or read-only.")

    def write_table(self, path: Path | None, make: Callable[[], "pd.DataFrame"]) -> None:
        """Write a CSV table, if it was asked for."""
        if path is not None:
            from certest.files.table_writer import write_csv

            if path == _STANDARD_OUTPUT:
                table = make()
                with _standard_output() as output:
                    write_csv(output, table)
                return
            with working("Writing the table"):
                write_csv(path, make())

    def write_model(self, model: Any) -> list[str]:
        """Save a regression or a plant model, if that was asked for, and return a note of it."""
        if self.estimator is None:
            return []
        with working("Saving"):
            model.save(self.estimator, self.with_data)
        return [f"Saved to {self.estimator}, with{'out' * (not self.with_data)} the data."]

    def write_plot(self, draw: Callable[[], "Figure"]) -> None:
        """Write a figure, if it was asked for."""
        if self.plot is not None:
            from certest.common.atomic import atomic_path
            from certest.common.plots import style

            with working("Drawing"), atomic_path(self.plot) as temporary:
                style.save(temporary, draw())

    def show(self, summary: Callable[[], str], record: Callable[[], dict[str, Any]]) -> None:
        """Print the record as JSON, or else the summary, which gives way to a table."""
        if self.json:
            text = json.dumps(_plain(record()), allow_nan=False)
            with _standard_output() as output:
                print(text, file=output)
        elif _STANDARD_OUTPUT in (self.csv, self.rows):
            say(summary(), sys.stderr)
        else:
            text = summary()
            with _standard_output(encoding=None) as output:
                say(text, output)


@contextmanager
def _standard_output(encoding: str | None = "utf-8") -> Iterator[TextIO]:
    """Data is UTF-8 in any locale. A failure to write it is named, and not repeated at exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding)
    try:
        yield sys.stdout
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        error.filename = "standard output"
        raise


def _plain(value: Any) -> Any:
    """Python's own types, with null for the infinities and NaN that JSON lacks."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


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

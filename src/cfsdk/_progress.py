"""Progress on stderr: bars on a terminal, a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

_SECONDS_BETWEEN_LINES = 20


class Progress:
    """Shows how far each piece of work is, and how long it has left."""

    def __init__(self, shown: bool = True) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, emoji=False)

    def note(self, message: str) -> None:
        """Print one line."""
        self._console.print(message, soft_wrap=True)

    @contextmanager
    def track(self, title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
        """Yield a function to call with the number of units that have just been finished."""
        started = last_line = time.monotonic()
        bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        task, count = bar.add_task(title, total=total, completed=done), done

        def advance(units: int) -> None:
            nonlocal count, last_line
            count += units
            bar.advance(task, units)
            now = time.monotonic()
            if bar.disable and done < count < total and now - last_line > _SECONDS_BETWEEN_LINES:
                last_line = now
                left = (now - started) / (count - done) * (total - count)
                self.note(f"{title}: {count}/{total}, about {_clock(left)} left")

        with bar:
            yield advance
        self.note(f"{title}: {count}/{total} in {_clock(time.monotonic() - started)}")


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))

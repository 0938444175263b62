"""Doing a shard's jobs, several at a time where a plugin spends its time waiting."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event, Lock
from typing import Any

from cfsdk._engine.steps import Report
from cfsdk._errors import Skip
from cfsdk._roles.job import CURRENT, Abandoned, Job

Work = tuple[str, Callable[[Report], Any]]
"""A source's id, and the work that turns one of its records into the next stage's."""


@dataclass(frozen=True)
class Done:
    """A finished job. Its result is None if the record was skipped."""

    source_id: str
    result: Any
    job: Job


def do_all(stage: str, works: Iterable[Work], concurrency: int, advance: Callable[[int], None]) -> list[Done]:
    """Return each job's outcome in the order given.

    After a failure no job starts, and those under way end before their next wait. The first failure is raised.
    """
    turn, stopped = Lock(), Event()

    def do(work: Work) -> Done | None:
        (source_id, step), job, result = work, Job(turn, stopped), None
        with turn:
            if stopped.is_set():
                return None
            token = CURRENT.set(job)
            try:
                result = step(job.drop)
            except Skip as skip:
                job.drop(str(skip))
            except Abandoned:
                return None
            except BaseException as error:
                if stopped.is_set():
                    return None
                stopped.set()
                error.add_note(f'This happened in the stage "{stage}", on the source "{source_id}".')
                raise
            finally:
                CURRENT.reset(token)
            advance(1)
        return Done(source_id, result, job)

    if concurrency == 1:
        return list(filter(None, map(do, works)))
    with ThreadPoolExecutor(concurrency, f"cfsdk-{stage}") as pool:
        try:
            return list(filter(None, pool.map(do, works)))
        finally:
            stopped.set()  # For Ctrl-C, which reaches only this thread.

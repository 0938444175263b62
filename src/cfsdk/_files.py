"""Paths, and writes that leave either the whole result or nothing."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a hidden path at which to write a file or folder; on success it is synced and renamed to `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}")
    try:
        yield draft
        for path in [draft, *draft.rglob("*")]:
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        if target.is_dir():
            shutil.rmtree(target)
        draft.replace(target)
    finally:
        remove(draft)


def user_path(path: str | Path) -> Path:
    """Expand a leading `~`. Unlike `Path.expanduser`, leave one that names no user, so it reads as a missing path."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with atomic_path(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=2) + "\n")


def write_jsonl(target: Path, records: Iterable[Any]) -> None:
    write_text(target, "".join(json.dumps(record) + "\n" for record in records))

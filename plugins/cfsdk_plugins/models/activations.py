"""The results of frozen layers, on disk. Filters, trainers and evaluators all read the same ones."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cfsdk import atomic_path


def _file(folder: Path, data: bytes) -> Path:
    name = hashlib.sha256(data).hexdigest()[:32]
    return folder / name[:2] / f"{name}.npy"


def holds(folder: Path, data: bytes) -> bool:
    return _file(folder, data).is_file()


def stored(folder: Path, inputs: Sequence[bytes], compute: Callable[[list[int]], Tensor], batch_size: int) -> Tensor:
    """Return a row for each input, calling `compute` with the positions of those that the folder lacks.

    The folder's name must say everything else that decides the result.
    """
    files = [_file(folder, data) for data in inputs]
    rows, missing = {}, []
    for file, position in {file: position for position, file in enumerate(files)}.items():
        try:
            rows[file] = np.load(file, allow_pickle=False)
        except (OSError, ValueError, EOFError):  # Absent or cut short: either way it is computed.
            missing.append(position)
    for start in range(0, len(missing), batch_size):
        positions = missing[start : start + batch_size]
        for position, row in zip(positions, compute(positions).cpu().numpy(), strict=True):
            rows[files[position]] = row
            with atomic_path(files[position]) as draft, draft.open("wb") as stream:
                np.save(stream, row)
    return torch.from_numpy(np.stack([rows[file] for file in files]))

"""A training checkpoint as one safetensors file, so that it is written at once and holds no pickle."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.optim import Optimizer

from cfsdk import UserError, atomic_path


def save(file: Path, weights: dict[str, Tensor], optimizer: Optimizer, notes: dict[str, Any]) -> None:
    tensors = {f"weight/{name}": weight for name, weight in weights.items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    with atomic_path(file) as draft:
        save_file(
            {name: t.detach().cpu().contiguous() for name, t in tensors.items()}, draft, {"notes": json.dumps(notes)}
        )


def restore(file: Path, weights: dict[str, Tensor], optimizer: Optimizer) -> dict[str, Any]:
    """Load a checkpoint into the weights and the optimizer, and return its notes."""
    state: dict[int, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(file, "pt") as stored, torch.no_grad():
            for key in stored.keys():  # noqa: SIM118 - it is not a dict.
                owner, _, name = key.partition("/")
                if owner == "weight":
                    weights[name].copy_(stored.get_tensor(key))
                else:
                    state[int(owner)][name] = stored.get_tensor(key).clone()
            notes: dict[str, Any] = json.loads(stored.metadata()["notes"])
    except SafetensorError as error:
        raise UserError(f"{file} is damaged ({error}). Delete it, and the training starts afresh.") from None
    optimizer.load_state_dict({**optimizer.state_dict(), "state": dict(state)})
    return notes

"""Making bare and fused weights reachable for PEFT, which adapts modules.

open_clip keeps q, k and v in one bare parameter, and its projections in others. Some timm layers have a `Linear` but
read its weight without calling it. LoRA aimed at modules would miss all of these, and train on without complaint. So
the weight is computed from `Linear`s that PEFT can adapt, and the library's own forward pass runs unchanged.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize


class Slices(nn.ModuleDict):
    """A weight as equal blocks of its outputs, each a `Linear` that shares its memory and is never called."""

    def __init__(self, weight: Tensor, names: str, transposed: bool) -> None:
        super().__init__()
        self._transposed = transposed
        for name, rows in zip(names, (weight.T if transposed else weight).chunk(len(names)), strict=True):
            self[name] = part = nn.Linear(rows.shape[1], rows.shape[0], bias=False, device="meta")
            part.weight = nn.Parameter(rows.detach(), requires_grad=False)

    def forward(self, _: Tensor) -> Tensor:
        parts: list[Any] = list(self.values())
        weight = torch.cat(
            [sum(map(p.get_delta_weight, p.active_adapters), p.weight) if _adapted(p) else p.weight for p in parts]
        )
        return weight.T if self._transposed else weight


def _adapted(module: nn.Module) -> bool:
    return not isinstance(module, nn.Linear)


def targets_in(model: nn.Module, weight: str) -> list[str]:
    """Return the modules through which LoRA adapts the weight of this name, and make them if need be."""
    path, _, name = weight.rpartition(".")
    if ".mlp." in weight:  # These are called, which spares the gradient of the whole matrix.
        return [path]
    module, kind = model.get_submodule(path), path.rpartition(".")[2]
    parts = "qkv" if name == "in_proj_weight" or kind == "qkv" else "kv" if kind == "kv" else "w"
    slices = Slices(getattr(module, name), parts, transposed=name in ("proj", "text_projection"))
    parametrize.register_parametrization(module, name, slices)
    return [f"{path}.parametrizations.{name}.0.{part}".lstrip(".") for part in parts]


def fuse(model: nn.Module) -> None:
    """Put every weight back as the library has it."""
    modules: list[Any] = [module for module in model.modules() if parametrize.is_parametrized(module)]
    for module in modules:
        for name in list(module.parametrizations):
            fused = getattr(module, name).detach().clone()
            parametrize.remove_parametrizations(module, name, leave_parametrized=False)
            getattr(module, name).data = fused

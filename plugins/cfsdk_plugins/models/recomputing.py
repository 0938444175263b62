"""Trading time for memory in a training step."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint


def recomputed(run: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Run a pass, and again when its gradient is wanted. A step's passes would not fit in memory together."""
    result: Tensor = checkpoint(run, *inputs, use_reentrant=False) if torch.is_grad_enabled() else run(*inputs)
    return result

"""The trainer `none`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cfsdk import Adaptation, CounterfactualSet, Loss, Model, Trainer


class Untrained(Trainer):
    """Leaves the model as it is, so that one that needs no training can be a row of an ablation."""

    uses_loss = False

    def check(self) -> None:
        self.context.require("ready-made weights", "Set the model to `symbolic`, or choose another trainer.")

    def adaptation(self) -> Adaptation:
        return Adaptation(rank=0, alpha=0, vision=None, text=None)

    def train(
        self, model: Model, sets: Sequence[CounterfactualSet], loss: Loss, checkpoints: Path
    ) -> Iterable[dict[str, float]]:
        return ()

"""The trainer `none`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cfsdk import CounterfactualSet, Loss, Model, Trainer


class Untrained(Trainer):
    """Leaves the model as it is, so that one that needs no training can be a row of an ablation."""

    uses_loss = False

    def check(self) -> None:
        self.context.require("ready-made weights", "Set the model to `symbolic`, or choose another trainer.")

    def train(
        self, model: Model, sets: Sequence[CounterfactualSet], loss: Loss, checkpoints: Path
    ) -> Iterable[dict[str, float]]:
        return ()

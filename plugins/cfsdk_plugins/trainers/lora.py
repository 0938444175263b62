"""LoRA training on Accelerate."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import torch

from cfsdk import Adaptation, CounterfactualSet, Loss, Model, Trainer, UserError
from cfsdk_plugins.trainers import checkpoints as store
from cfsdk_plugins.trainers.objective import Objective
from cfsdk_plugins.trainers.options import LoraOptions


class Lora(Trainer):
    """Fits a LoRA adapter and the bias with AdamW. A step depends on its number alone, so resuming is exact."""

    Options = LoraOptions
    options: LoraOptions

    def check(self) -> None:
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise UserError("it trains in one process. Start cfsdk without `accelerate launch` or `torchrun`.")
        if self.options.precision == "fp16" and self.context.device == "cpu":
            raise UserError("fp16 needs a GPU. Set trainer.precision to fp32 or bf16.")
        if self.options.anchor:
            self.context.model.require("embeddings", "Set trainer.anchor to 0.")

    def adaptation(self) -> Adaptation:
        options = self.options
        vision = None if options.towers == "text" else options.vision_layers
        text = None if options.towers == "vision" else options.text_layers
        return Adaptation(rank=options.rank, alpha=options.alpha, vision=vision, text=text)

    def train(
        self, model: Model, sets: Sequence[CounterfactualSet], loss: Loss, checkpoints: Path
    ) -> Iterator[dict[str, float]]:
        options, file = self.options, checkpoints / "latest.safetensors"
        sets = [_diagonal(item) for item in sets] if options.labels == "diagonal" else sets
        steps = options.steps or options.epochs * math.ceil(len(sets) / options.batch_size)
        objective = Objective(model, loss, sets, options.anchor, self.context)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.context.seed)
            adapter = model.add_adapter(self.adaptation())
        if not model.has_bias:
            objective.calibrate_bias(self._batch(sets, 0))
        weights = {**adapter, "bias": model.bias.requires_grad_()}
        groups: list[dict[str, Any]] = [
            {"params": list(adapter.values())},
            {"params": [model.bias], "weight_decay": 0.0},
        ]
        accelerator = self._accelerator()
        optimizer = accelerator.prepare(torch.optim.AdamW(groups, weight_decay=options.weight_decay))
        history: list[dict[str, float]] = []
        if file.exists():
            notes = store.restore(file, weights, optimizer)
            history = notes["history"]
            if accelerator.scaler:
                accelerator.scaler.load_state_dict(notes["scaler"])
            self.context.progress.note(f"train: resuming after step {len(history)}")
            yield from history
        with self.context.progress.track("train", steps, len(history)) as advance:
            for step in range(len(history), steps):
                for group in optimizer.param_groups:
                    group["lr"] = self._rate(step, steps)
                with accelerator.autocast():
                    terms = objective(self._batch(sets, step))
                if not terms["loss"].isfinite():
                    raise UserError(
                        f"the loss is {terms['loss'].item()} at step {step + 1}. Lower trainer.learning_rate, or set "
                        "trainer.precision=fp32, in a new run. The sets will be reused."
                    )
                optimizer.zero_grad()
                accelerator.backward(terms["loss"])
                if options.max_grad_norm:
                    accelerator.clip_grad_norm_(list(weights.values()), options.max_grad_norm)
                optimizer.step()
                history.append({name: term.item() for name, term in terms.items()})
                if len(history) % options.checkpoint_every == 0:
                    scaler = accelerator.scaler and accelerator.scaler.state_dict()
                    store.save(file, weights, optimizer, {"history": history, "scaler": scaler})
                advance(1)
                yield history[-1]

    def _accelerator(self) -> Any:
        from accelerate import Accelerator
        from accelerate.state import AcceleratorState

        # Accelerate keeps its first settings for the life of the process, and one process may train several times.
        AcceleratorState._reset_state(reset_partial_state=True)
        precision = "no" if self.options.precision == "fp32" else self.options.precision
        return Accelerator(mixed_precision=precision, cpu=self.context.device == "cpu", device_placement=False)

    def _batch(self, sets: Sequence[CounterfactualSet], step: int) -> list[CounterfactualSet]:
        """Return a step's sets. An epoch is dealt out evenly, so that its last batch is no runt."""
        batches = math.ceil(len(sets) / self.options.batch_size)
        epoch, index = divmod(step, batches)
        order = Random(f"{self.context.seed}/epoch/{epoch}").sample(range(len(sets)), len(sets))
        return [sets[position] for position in order[index::batches]]

    def _rate(self, step: int, steps: int) -> float:
        warmup = round(self.options.warmup * steps)
        if step < warmup:
            return self.options.learning_rate * (step + 1) / warmup
        return self.options.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


def _diagonal(item: CounterfactualSet) -> CounterfactualSet:
    members = range(len(item.members))
    labels = tuple(tuple(1 if i == j else -1 for j in members) for i in members)
    return replace(item, captions=item.captions[: len(members)], labels=labels)

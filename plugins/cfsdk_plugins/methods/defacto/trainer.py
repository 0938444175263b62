"""DeFacto's training: supervised steps, and then GRPO on TRL."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol, cast

import torch

from cfsdk import Adaptation, CounterfactualSet, Loss, Model, Plugin, Reward, Trainer, UserError
from cfsdk.kit import TrainingLoop, seeded
from cfsdk_plugins.methods.defacto.lessons import Lessons
from cfsdk_plugins.methods.defacto.options import GrpoOptions
from cfsdk_plugins.methods.defacto.replies import prompt_for, right_reply
from cfsdk_plugins.trainers import datasets


class Policy(Protocol):
    """What a model with the ability "policy" has besides its role.

    Attributes:
        options: Its option `reply_tokens` is the most tokens in a reply.
    """

    options: Any

    def policy(self) -> AbstractContextManager[tuple[Any, Any]]:
        """Lend the PEFT model and its processor, set up for `generate`, as TRL takes them."""

    def reply_loss(self, images: Sequence[bytes], prompts: Sequence[str], replies: Sequence[str]) -> torch.Tensor:
        """Return the mean cross-entropy of the replies' tokens. It is called within `policy`."""


class Grpo(Trainer):
    """Fits LoRA on the language model. It learns from its rewards, and does not use the run's loss."""

    Options = GrpoOptions
    options: GrpoOptions
    uses_loss = False

    @cached_property
    def _rewards(self) -> dict[str, tuple[Reward, float]]:
        rewards: dict[str, Any] = {}
        for given in self.options.rewards:
            config: dict[str, Any] = {"name": given} if isinstance(given, str) else dict(given)
            weight = config.pop("weight", 1)
            if not isinstance(weight, int | float) or not math.isfinite(weight):
                raise UserError(f"a reward's weight is {weight!r}. Give a number.")
            reward = self.context.create("reward", config)
            if config["name"] in rewards:
                raise UserError("figures are stored by name, so list each reward once.")
            rewards[config["name"]] = reward, weight
        return rewards

    def parts(self) -> list[Plugin]:
        return [reward for reward, _ in self._rewards.values()]

    def check(self) -> None:
        if not find_spec("trl"):
            raise UserError('it needs TRL. Install it with `pip install "cfsdk[grpo]"`.')
        self.context.require("policy", "Set the model to `smolvlm`.")
        if not (self.options.supervised_steps or self.options.steps):
            raise UserError("it would take no step. Raise trainer.supervised_steps or trainer.steps.")

    def fingerprint(self) -> str:
        if not (self.options.plain_questions or self.options.replay):
            return ""
        samples = self.context.samples("train")
        return repr([datasets.stamp(samples), [[(e.name, e.box) for e in s.scene.entities] for s in samples]])

    def adaptation(self) -> Adaptation:
        options = self.options
        return Adaptation(rank=options.rank, alpha=options.alpha, vision=None, text=options.text_layers)

    def train(
        self, model: Model, sets: Sequence[CounterfactualSet], loss: Loss, checkpoints: Path
    ) -> Iterator[dict[str, float]]:
        from cfsdk_plugins.methods.defacto.trl_steps import TrlSteps, trl_steps

        options, replier = self.options, cast(Policy, model)
        size = options.supervised_batch_size or 2 * options.batch_size
        early = math.ceil(len(sets) / size) if options.supervised_steps == "one pass" else options.supervised_steps
        late = options.steps
        with seeded(self.context.seed):
            weights = model.add_adapter(self.adaptation())
        optimizer = torch.optim.AdamW(weights.values(), weight_decay=0)
        loop = TrainingLoop(self, model, None, checkpoints)

        def untuned(images: Sequence[bytes], prompts: Sequence[str]) -> list[str]:
            with network.disable_adapter():
                return model.generate(images, prompts) if images else []

        lessons = Lessons(self.context.samples("train"), untuned, options, self.context.seed)

        def teach(step: int) -> dict[str, float]:
            images, questions = zip(*lessons.for_step(step, _asking(loop.sets_for(step, sets, size))), strict=True)
            value = replier.reply_loss(images, list(map(prompt_for, questions)), list(map(right_reply, questions)))
            loop.optimizer_step(value, loop.rate(step, early, options.supervised_rate), option="supervised_rate")
            return {"loss": value.item()}

        @cache
        def explorer() -> TrlSteps:
            return held.enter_context(
                trl_steps(network, processor, self._rewards, options, replier.options.reply_tokens)
            )

        def explore(step: int) -> dict[str, float]:
            if not step:  # The supervised steps' moments are those of another loss.
                optimizer.state.clear()
            some = _asking(loop.sets_for(step, sets, options.batch_size, stream=1))
            value, figures = explorer().explore(some, list(weights.values()))
            loop.optimizer_step(value, loop.rate(step, late, options.learning_rate))
            return figures

        with replier.policy() as (network, processor), ExitStack() as held:
            yield from loop.run(
                weights, optimizer, early + late, lambda n: teach(n) if n < early else explore(n - early)
            )


def _asking(sets: Sequence[CounterfactualSet]) -> Sequence[CounterfactualSet]:
    if bare := [item for item in sets if not all(member.scene.questions for member in item.members)]:
        raise UserError(f"set {bare[0].set_id} has no question. The trainer grpo needs the sets of `--preset defacto`.")
    return sets

"""TRL's GRPO, one step at a time. Its own checkpoints are pickles, so the caller keeps the state and steps."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from cfsdk import CounterfactualSet, Member, Photo, Question, Reward, UserError
from cfsdk.kit import quietly, seeded
from cfsdk_plugins.methods.defacto.options import GrpoOptions
from cfsdk_plugins.methods.defacto.replies import prompt_for, read_reply


class TrlSteps(GRPOTrainer):  # type: ignore[misc]
    """Each step draws replies afresh and uses them once, so GRPO's clipping never bites. There is no KL term."""

    def _send_telemetry(self) -> None:
        """TRL would report each training to its makers."""

    def explore(
        self, sets: Sequence[CounterfactualSet], weights: Sequence[torch.Tensor]
    ) -> tuple[torch.Tensor, dict[str, float]]:
        """Draw and reward replies to each member's question. Return a value with GRPO's gradient, and the figures."""
        loss = weights[0].new_zeros(())
        for item in sets:  # Only one set's activations are held at a time.
            slopes = torch.autograd.grad(self._loss_on(item.members) / len(sets), weights)
            loss = loss + sum((weight * slope).sum() for weight, slope in zip(weights, slopes, strict=True))
        logged = self._metrics["eval"]
        # GRPO's own loss is about zero at every step, so the curve shows the reward.
        figures = {"loss": -fmean(logged["reward"])}
        figures |= {name: fmean(logged[f"rewards/{name}/mean"]) for name in self.reward_func_names}
        figures["groups that tie"] = fmean(logged["frac_reward_zero_std"])
        logged.clear()
        return loss, figures

    def _loss_on(self, members: Sequence[Member]) -> Any:
        rows = []
        for member in members:
            question, image = member.scene.questions[0], Photo(member.image).open()
            for _ in range(self.num_generations):
                chat = [{"role": "user", "content": prompt_for(question)}]
                rows.append({"prompt": chat, "image": image, "question": question})
        self.model.eval()  # The loss is then that of these replies alone, and not a share of an accumulated batch.
        with quietly():
            return self.compute_loss(self.model, self._generate_and_score_completions(rows))


@contextmanager
def trl_steps(
    network: Any, processor: Any, rewards: Mapping[str, tuple[Reward, float]], options: GrpoOptions, reply_tokens: int
) -> Iterator[TrlSteps]:
    """Lend a network to TRL, which wraps its forward pass for as long."""
    base = network.get_base_model()
    patched = vars(base).get("forward")
    with TemporaryDirectory() as folder:
        with quietly(), seeded(0):  # TRL sets the global seed.
            config = GRPOConfig(
                folder,
                num_generations=options.group_size,
                per_device_train_batch_size=options.group_size,
                per_device_eval_batch_size=options.group_size,
                temperature=options.temperature,
                max_completion_length=reply_tokens,
                reward_weights=[weight for _, weight in rewards.values()],
                use_cpu=network.device.type == "cpu",
                loss_type="grpo",
                beta=0.0,
                bf16=False,
                activation_checkpointing=False,
                report_to="none",
            )
            functions = [_function(name, reward) for name, (reward, _) in rewards.items()]
            unused = Dataset.from_dict({"prompt": [""]})
            steps = TrlSteps(network, functions, _on(network.device, config), unused, processing_class=processor)
        try:
            yield steps
        finally:
            if patched is None:
                vars(base).pop("forward", None)


def _on(device: torch.device, config: Any) -> Any:
    """Keep TRL to one device. It has no option for that, and would take GPU 0, or all of them in `DataParallel`."""
    config._setup_devices = config.distributed_state.device = device
    config._n_gpu = min(config._n_gpu, 1)
    return config


def _function(name: str, reward: Reward) -> Callable[..., list[float]]:
    def judge(completions: list[Any], question: list[Question], **_: Any) -> list[float]:
        replies = (read_reply(messages[0]["content"]) for messages in completions)
        values = [float(reward.reward(reply, asked)) for reply, asked in zip(replies, question, strict=True)]
        for asked in (asked for asked, value in zip(question, values, strict=True) if not math.isfinite(value)):
            raise UserError(f"the reward {name} is NaN or infinite for question {asked.id}. Mend it.")
        return values

    judge.__name__ = name
    return judge

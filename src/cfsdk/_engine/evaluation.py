"""Handing a model to an evaluator as a scoring function, and adding up the outcomes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfsdk._data.sets import CounterfactualSet
from cfsdk._errors import UserError
from cfsdk._roles.learning import Evaluator, Model, Outcome
from cfsdk._roles.scoring import Block

_BLOCKS_AT_ONCE = 16


def run_evaluator(
    title: str, evaluator: Evaluator, model: Model, heldout: Iterable[CounterfactualSet]
) -> list[Outcome]:
    import torch

    def score(blocks: Sequence[Block]) -> list[NDArray[np.float32]]:
        answers: list[NDArray[np.float32]] = []
        with evaluator.context.progress.track(title, len(blocks)) as advance, torch.no_grad():
            for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
                scores = model.score(blocks[start : start + _BLOCKS_AT_ONCE]).blocks
                answers += [block.float().cpu().numpy() for block in scores]
                advance(len(scores))
        if not all(np.isfinite(answer).all() for answer in answers):
            raise UserError(f"{title}: the model gave a score that is NaN or infinite, so its weights are unusable.")
        return answers

    outcomes = list(evaluator.evaluate(score, heldout))
    if not outcomes:
        raise UserError(f"{title}: there is nothing to score. Check the evaluator's data.")
    return outcomes


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Pool the outcomes, overall and by split. Scores and measures are percentages."""
    splits = sorted({outcome.split for outcome in outcomes})
    return {**_pool(outcomes), "splits": {name: _pool([o for o in outcomes if o.split == name]) for name in splits}}


def _pool(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    correct = sum(bool(outcome.correct) for outcome in outcomes)
    names = dict.fromkeys(name for outcome in outcomes for name in outcome.measures)
    measures = {name: [bool(o.measures[name]) for o in outcomes if name in o.measures] for name in names}
    return {
        **{name: 100 * sum(values) / len(values) for name, values in measures.items()},
        "score": 100 * correct / len(outcomes),
        "correct": correct,
        "n": len(outcomes),
        "ties": sum(bool(outcome.tie) for outcome in outcomes),
    }

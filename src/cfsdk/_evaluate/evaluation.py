"""Running an evaluator with its baselines, and adding up the outcomes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cfsdk._data.sets import CounterfactualSet
from cfsdk._errors import UserError
from cfsdk._evaluate.averages import Average
from cfsdk._evaluate.scorer import ModelScorer
from cfsdk._plugins.fingerprint import digest
from cfsdk._roles.evaluating import Evaluator, Outcome, Scorer
from cfsdk._roles.learning import Model

Heldout = Callable[[], Iterable[CounterfactualSet]]

# A summary holds the measures beside these. Any name that begins with "cfsdk" is kept for later keys.
_OWN_KEYS = re.compile(
    "score|interval|correct|n|coverage|ties|chance|text_only|text_only_scorer|measure_intervals|cells|change|average"
    "|harmonic|own_sets|cut_captions|items_hash|splits|left_out|trained_on|cfsdk.*"
)


@dataclass(frozen=True)
class Result:
    """One model on one benchmark.

    Attributes:
        outcomes: The items that were scored.
        missing: The items whose image is absent.
        blind: For each text-only scorer, how it did on each scored item.
        average: Which average the main score is.
        cut: The texts that were too long for the model.
        before: The untuned model's result on the same items, if this is the tuned one's.
        harmonic: As for the evaluator.
        own_sets: Whether the items come from the run's own sets.
        fell_back: As for `ModelScorer`.
    """

    outcomes: Sequence[Outcome]
    missing: Sequence[Outcome]
    blind: dict[str, list[float]]
    average: str
    cut: set[str] = field(default_factory=set)
    before: "Result | None" = None
    harmonic: bool = False
    own_sets: bool = False
    fell_back: dict[str, bool] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """Add up the outcomes, overall and by split. Scores are percentages."""
        splits = sorted({outcome.split for outcome in self.outcomes})
        # An item among many candidates works out its own baseline, and lists as false only the model's best rival.
        asked = [(o.split, o.id, o.true, o.false if o.blind is None else ()) for o in self.outcomes]
        return {
            **self._part(None),
            "average": self.average,
            **({"harmonic": True} if self.harmonic else {}),
            **({"own_sets": True} if self.own_sets else {}),
            "cut_captions": len(self.cut),
            **({"cfsdk_fallbacks": fallbacks} if (fallbacks := sum(self.fell_back.values())) else {}),
            "items_hash": digest(asked),
            "splits": {split: self._part(split) for split in splits},
        }

    def _part(self, split: str | None) -> dict[str, Any]:
        within = [row for row, outcome in enumerate(self.outcomes) if split in (None, outcome.split)]
        rows = [row for row in within if not self.outcomes[row].aside] or within
        outcomes = [self.outcomes[row] for row in rows]
        average, correct = Average(outcomes, self.harmonic), [float(outcome.correct) for outcome in outcomes]
        blind = {name: average.mean([values[row] for row in rows]) for name, values in self.blind.items()}
        # A blind guess gets all or none of a split that is one class, which says nothing about that split.
        one_class = split and all(o.true == outcomes[0].true and o.blind in (0, 1) for o in outcomes)
        best = None if one_class else max(blind, key=blind.__getitem__, default=None)
        chances = [outcome.chance for outcome in outcomes if outcome.chance is not None]
        missing = sum(split in (None, o.split) and o.aside == outcomes[0].aside for o in self.missing)
        measures, intervals = {}, {}
        for name in dict.fromkeys(name for row in within for name in self.outcomes[row].measures):
            some = [self.outcomes[row] for row in within if name in self.outcomes[row].measures]
            own, values = Average(some, self.harmonic), [float(outcome.measures[name]) for outcome in some]
            measures[name], intervals[name] = own.mean(values), own.interval(values)
        part: dict[str, Any] = {
            **measures,
            "score": average.mean(correct),
            "interval": average.interval(correct),
            "correct": int(sum(correct)),
            "n": len(outcomes),
            "coverage": 100 * len(outcomes) / (len(outcomes) + missing),
            "ties": sum(bool(outcome.tie) for outcome in outcomes),
            "chance": average.mean(chances) if len(chances) == len(outcomes) else None,
            "text_only": best and blind[best],
            "text_only_scorer": best,
            "measure_intervals": intervals,
        }
        if split and len(cells := _cells(outcomes)) > 1:
            part["cells"] = cells
        if self.before:
            part["change"] = average.change([float(self.before.outcomes[row].correct) for row in rows], correct)
        return part


def _cells(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Return the scores of the groups that a split is the mean of."""
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        if inner := outcome.cells[outcome.cells[:1] == (outcome.split,) :]:
            groups.setdefault(inner[0], []).append(outcome)
    return {name: Average(some).mean([float(o.correct) for o in some]) for name, some in sorted(groups.items())}


def measure(title: str, evaluator: Evaluator, score: Scorer, heldout: Heldout, before: Result | None = None) -> Result:
    """Run an evaluator. With `before`, its baselines are reused, and the changes from it are reported."""
    from cfsdk._tools.audit.text_baselines import baselines

    own_sets = False

    def watched() -> Iterator[CounterfactualSet]:
        nonlocal own_sets
        for item in heldout():
            own_sets = True
            yield item

    found = list(evaluator.evaluate(score, watched()))
    outcomes = [outcome for outcome in found if not outcome.missing]
    if not outcomes:
        raise UserError(f"{title}: there is nothing to score. Check the evaluator's data.")
    ids = [(outcome.split, outcome.id) for outcome in outcomes]
    if repeated := [id for id, count in Counter(ids).items() if count > 1]:
        raise UserError(f'{title}: the item "{"/".join(repeated[0])}" comes twice. Give each item its own id.')
    if taken := {name for outcome in outcomes for name in outcome.measures if _OWN_KEYS.fullmatch(name)}:
        raise UserError(f'{title}: a result has a "{min(taken)}" of its own. Give that measure another name.')

    def same_items(others: Iterable[Outcome]) -> list[Outcome]:
        others = [outcome for outcome in others if not outcome.missing]
        if [(outcome.split, outcome.id) for outcome in others] != ids:
            raise UserError(f"{title}: the items differ from one call to the next. Make them depend on a seed alone.")
        return others

    if before:
        same_items(before.outcomes)
    blind = before.blind if before else baselines(outcomes, lambda s: same_items(evaluator.evaluate(s, heldout())))
    cut, fell_back = (score.cut, score.fell_back) if isinstance(score, ModelScorer) else (set(), {})
    missing = [outcome for outcome in found if outcome.missing]
    return Result(outcomes, missing, blind, evaluator.average, cut, before, evaluator.harmonic, own_sets, fell_back)


def run_evaluator(
    title: str,
    evaluator: Evaluator,
    model: Model,
    heldout: Heldout,
    before: Result | None = None,
    cache: Path | None = None,
) -> Result:
    progress = evaluator.context.progress
    result = measure(title, evaluator, ModelScorer(model, title, progress, cache), heldout, before)
    if result.missing:
        progress.note(f"warning: {title}: {len(result.missing)} items have no image, and are left out")
    if result.cut:
        progress.note(f"{title}: {len(result.cut)} captions are too long for the model, and are cut")
    if some := [text for text, fell in result.fell_back.items() if fell]:
        progress.note(
            f"{title}: {len(some)} of {len(result.fell_back)} captions, such as {some[0][:60]!r}, are not understood, "
            "and get the model's fallback score"
        )
    return result

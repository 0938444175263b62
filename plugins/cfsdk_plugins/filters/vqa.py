"""Checking what boxes cannot show, by asking a vision-language model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Self

from pydantic import Field, model_validator

from cfsdk import Count, Statement, Truth
from cfsdk_plugins.domain import nouns
from cfsdk_plugins.filters.checking import Checking, CheckingOptions, Finding
from cfsdk_plugins.filters.facts import Fact, Kind
from cfsdk_plugins.models.options import CheckpointName, CheckpointOptions
from cfsdk_plugins.models.vlm import Vlm


class Vqa(Checking):
    """Asks a yes-or-no question for each fact that is not the detector's."""

    class Options(CheckingOptions, CheckpointOptions):
        checkpoint: CheckpointName = "HuggingFaceTB/SmolVLM-256M-Instruct"
        """A SmolVLM or Idefics3 checkpoint: a Hugging Face hub id, or a folder."""
        threshold: float = Field(0.5, ge=0, le=1)
        """The least probability of "yes" at which a thing is surely so."""
        doubt: float = Field(0.5, ge=0, le=1)
        """The least probability of "yes" at which it may be so. Below this the answer is "no"."""
        kinds: tuple[Kind, ...] = ("presence", "attribute", "action", "statement")
        """The kinds of fact that the model is trusted with. A larger model may deserve `count` and `position` too."""
        detected: Literal["coco"] | tuple[str, ...] = "coco"
        """The classes whose presence, number and position are left to the filter `detector`. Give `[]` without it."""
        uncheckable: Literal["drop", "keep"] = "drop"
        """What becomes of a label that rests on a fact that is neither the detector's nor among `kinds`."""

        @model_validator(mode="after")
        def _in_order(self) -> Self:
            if self.doubt > self.threshold:
                raise ValueError(f"`doubt` ({self.doubt}) is above `threshold` ({self.threshold}); lower it")
            return self

    options: Options

    @cached_property
    def _model(self) -> Vlm:
        return Vlm(self.options, self.context)

    @cached_property
    def _detected(self) -> frozenset[str]:
        return frozenset(nouns.COCO_NAMES if self.options.detected == "coco" else self.options.detected)

    def _judges(self, fact: Fact) -> bool:
        return fact.kind in self.options.kinds and not fact.is_for_boxes(self._detected)

    def _refusal(self, fact: Fact) -> str | None:
        if self.options.uncheckable == "keep" or self._judges(fact) or fact.is_for_boxes(self._detected):
            return None
        return (
            f'{fact.kind} cannot be checked: "{fact.text}" is not for the detector (to let it through, add '
            f"{fact.kind} to vqa's `kinds`, or set `uncheckable` to keep)"
        )

    def _look(self, image: bytes, facts: Sequence[Fact]) -> list[Finding]:
        answers = self._model.yes(image, [question(fact) for fact in facts])
        return [Finding(self._truth(yes), f'the model gives "yes" {yes:.2f}') for yes in answers]

    def _truth(self, yes: float) -> Truth:
        if yes < self.options.doubt:
            return Truth.FALSE
        return Truth.TRUE if yes >= self.options.threshold else Truth.UNKNOWN


def question(fact: Fact) -> str:
    """Word a fact's term as a question. It is the same whichever answer is wanted."""
    if isinstance(fact.term, Statement):
        return f'Does this image show "{fact.text}"? Answer yes or no.'
    verb = "Are" if isinstance(fact.term, Count) and fact.term.n != 1 else "Is"
    return f"{verb} there {fact.text} in the image? Answer yes or no."

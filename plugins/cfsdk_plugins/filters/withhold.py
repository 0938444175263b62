"""Keeping some combinations of attribute and object out of training, as CLEVR-CoGenT does."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

import cfsdk
from cfsdk import CounterfactualSet, Filter, HasAttribute, Member, Thing, Verdict
from cfsdk.kit.nouns import singular


def _phrase(text: str) -> str:
    if len(text.split()) < 2:
        raise ValueError(f'"{text}" is no combination; write an attribute and an object, such as "red square"')
    return " ".join(text.lower().split())


Combinations = tuple[Annotated[str, AfterValidator(_phrase)], ...]


class Withhold(Filter):
    """Drops the training images that show a combination, or whose captions name it. Held-out sets stay whole."""

    cpu_parallel = True

    class Options(cfsdk.Options):
        combinations: Combinations = Field(min_length=1)
        """Such as `red square`. Give `axes` the same ones as `withheld`."""
        never: Literal["seen", "named"] = "seen"
        """With `named`, an image may show a combination, as long as none of its captions names it."""

    options: Options

    def judge(self, item: CounterfactualSet, prepared: Path) -> list[Verdict]:
        verdicts, (listed, verb) = [], (_shown, "shows") if self.options.never == "seen" else (_named, "names")
        for member in item.members:
            phrases = {f"{value} {noun}".lower() for value, name in listed(member) for noun in (name, singular(name))}
            found = sorted(phrases.intersection(self.options.combinations)) if item.split == "train" else []
            verdicts.append(Verdict(not found, reason=f"withheld combination: it {verb} {', '.join(found)}"))
        return verdicts


def _shown(member: Member) -> Iterator[tuple[str, str]]:
    for entity in member.scene.entities:
        yield from ((value, name) for name in (entity.name, *entity.aliases) for value in entity.attributes.values())


def _named(member: Member) -> Iterator[tuple[str, str]]:
    for term in (
        term for pair in member.pairs for caption in (pair.before, pair.after) for term in caption.claim.terms
    ):
        for thing in (part for part in vars(term).values() if isinstance(part, Thing)):
            values = [*thing.attributes.values(), *([term.value] if isinstance(term, HasAttribute) else ())]
            yield from ((value, name) for name in (thing.name, thing.alias or thing.name) for value in values)

"""Attribute: what one entity is like changes, and places stay."""

from collections.abc import Iterator
from itertools import chain, combinations, zip_longest
from random import Random
from typing import Literal

from pydantic import Field

from cfsdk import Canvas, Caption, Claim, Edit, Entity, HasAttribute, Pair, Thing, Variant, Variator, VariatorOptions
from cfsdk_plugins.domain import layout
from cfsdk_plugins.domain.colours import PAINTS
from cfsdk_plugins.variators.wording import a, companion, noun, showing_pairs, shuffled, sole, thing_for

_IS = ("the {noun} is {colour}", "{a} that is {colour}", "the {noun} in the picture is {colour}")


class Attribute(Variator):
    """Recolours an entity, swaps the colours of two, or puts another type of thing in the place of one."""

    class Options(VariatorOptions):
        changes: tuple[Literal["colour", "binding", "type"], ...] = Field(("colour", "binding", "type"), min_length=1)
        """Which changes to make. `binding` swaps two entities' colours, so both captions have the same words."""

    options: Options

    def vary(self, canvas: Canvas, rng: Random) -> Iterator[Variant]:
        makers = {"colour": _recolourings, "binding": _colour_swaps, "type": _replacements}
        streams = [makers[change](canvas, rng) for change in shuffled(self.options.changes, rng)]
        return filter(None, chain.from_iterable(zip_longest(*streams)))


def _coloured(canvas: Canvas) -> list[Entity]:
    return [entity for entity in sole(canvas.scene, canvas.targets("recolour")) if "colour" in entity.attributes]


def _painted(entity: Entity, colour: str) -> Entity:
    return entity.but(attributes={**entity.attributes, "colour": colour})


def _in_colour(thing: Thing, colour: str) -> Thing:
    return thing.but(attributes={"colour": colour})


def _is(thing: Thing, colour: str, template: str) -> Caption:
    claim = Claim.of(HasAttribute(thing=thing.but(definite=template.startswith("the")), key="colour", value=colour))
    return Caption(text=template.format(noun=noun(thing), a=a(thing), colour=colour), claim=claim)


def _recolourings(canvas: Canvas, rng: Random) -> Iterator[Variant]:
    choices = [(entity, new) for entity in _coloured(canvas) for new in PAINTS if new != entity.attributes["colour"]]
    for entity, new in shuffled(choices, rng):
        old, thing = entity.attributes["colour"], thing_for(entity, rng, colour=False)
        others = companion(canvas.scene, [entity.name], rng)
        pairs = [Pair(before=_is(thing, old, template), after=_is(thing, new, template)) for template in _IS]
        pairs += showing_pairs([_in_colour(thing, old), *others], [_in_colour(thing, new), *others], rng)
        yield Variant(
            edit=Edit(kind="attribute", operation="recolour", detail=f"{entity.name} from {old} to {new}"),
            scene=canvas.scene.edited(put=(_painted(entity, new),)),
            pairs=tuple(shuffled(pairs, rng)),
        )


def _colour_swaps(canvas: Canvas, rng: Random) -> Iterator[Variant]:
    for both in shuffled(combinations(_coloured(canvas), 2), rng):
        old = [entity.attributes["colour"] for entity in both]
        if old[0] != old[1] and set(old) <= set(PAINTS):
            things = [thing_for(entity, rng, colour=False) for entity in both]
            yield Variant(
                edit=Edit(kind="attribute", operation="recolour", detail=f"{old[0]} and {old[1]} swapped"),
                scene=canvas.scene.edited(put=tuple(map(_painted, both, old[::-1]))),
                pairs=showing_pairs(list(map(_in_colour, things, old)), list(map(_in_colour, things, old[::-1])), rng),
            )


def _replacements(canvas: Canvas, rng: Random) -> Iterator[Variant]:
    present = {entity.name for entity in canvas.scene.entities}
    choices = [(old, new) for old in sole(canvas.scene, canvas.targets("replace")) for new in canvas.stock]
    for old, new in shuffled(choices, rng):
        if new.name not in present and (scene := layout.exchanged(canvas.scene, old, new)):
            others = companion(canvas.scene, [old.name], rng)
            before, after = (thing_for(entity, rng, colour=False) for entity in (old, new))
            yield Variant(
                edit=Edit(kind="attribute", operation="replace", detail=f"{old.name} replaced by {new.name}"),
                scene=scene,
                pairs=showing_pairs([before, *others], [after, *others], rng),
            )

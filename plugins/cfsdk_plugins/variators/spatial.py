"""Reading the spatial relations that hold in a scene, and putting one entity in the place of another."""

from collections.abc import Iterable
from itertools import permutations

from cfsdk import Entity, Related, Scene, Thing, Truth
from cfsdk_plugins.domain import layout
from cfsdk_plugins.variators.wording import CONVERSE, sole


def spatial_relations(scene: Scene, entities: Iterable[Entity]) -> list[tuple[Entity, str, Entity]]:
    """Return every (subject, predicate, object) that plainly holds between these entities, in both directions."""
    return [
        (a, predicate, b)
        for a, b in permutations(sole(scene, entities), 2)
        for predicate in CONVERSE
        if Related(subject=Thing(name=a.name), predicate=predicate, object=Thing(name=b.name)).evaluate(scene)
        == Truth.TRUE
    ]


def exchanged(scene: Scene, old: Entity, new: Entity) -> Scene | None:
    """Return the scene with another entity in the place of one, or None if it does not fit there.

    A generator draws to fit any box, however it overlaps, and another of the same kind goes on doing the same.
    """
    if not scene.requested:
        return layout.exchanged(scene, old, new)
    edited = scene.edited(put=(new.but(id=old.id, box=old.box),))
    return edited.but(relations=scene.relations) if new.name == old.name else edited

"""Reading the spatial relations that hold in a scene."""

from collections.abc import Iterable
from itertools import permutations

from cfsdk import Entity, Related, Scene, Thing, Truth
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

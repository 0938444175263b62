"""Breaking a label into the simplest facts that it rests on, so that each can go to the model that can judge it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

from cfsdk import Absent, Claim, Count, Exists, HasAttribute, Located, Related, Scene, Statement, Thing, Truth
from cfsdk_plugins.domain import nouns
from cfsdk_plugins.variators.wording import CONVERSE, a, noun

Kind = Literal["presence", "count", "position", "attribute", "action", "statement"]
"""Those that boxes can settle come first."""

_Simple = Exists | Count | Located | Related

# A scene may call a person "man". A desk or a glass is too often not what COCO calls a table or a cup.
_CATEGORIES = {word: name for name, words in nouns.ALIASES.items() for word in words if word not in ("desk", "glass")}
_CATEGORIES |= dict.fromkeys(nouns.SYNONYMS["person"], "person")


@dataclass(frozen=True)
class Fact:
    """A term, and whether it must be true or false of an image."""

    term: _Simple | Statement
    holds: bool

    def __hash__(self) -> int:
        return hash((self.text, self.holds))

    @property
    def kind(self) -> Kind:
        match self.term:
            case Exists(thing=thing):
                return "attribute" if _is_narrowed(thing) else "presence"
            case Count():
                return "count"
            case Statement():
                return "statement"
            case Related(predicate=predicate) if predicate not in CONVERSE:
                return "action"
        return "position"

    def is_for_boxes(self, classes: frozenset[str]) -> bool:
        """Say whether the boxes of these classes are enough to settle it."""
        if isinstance(self.term, Statement) or self.kind == "action":
            return False
        return all(thing.name in classes and not _is_narrowed(thing) for thing in _things(self.term))

    @property
    def names(self) -> set[str]:
        """The categories that it speaks of."""
        return set() if isinstance(self.term, Statement) else {thing.name for thing in _things(self.term)}

    @cached_property
    def text(self) -> str:
        """The term in words: a noun phrase, unless it is a statement."""
        match self.term:
            case Exists(thing=thing):
                return a(thing)
            case Count(thing=thing, n=n):
                return f"exactly {nouns.number_word(n)} {noun(thing, plural=n != 1)}"
            case Located(thing=thing, side=side):
                return f"{a(thing)} {'on' if side in ('left', 'right') else 'at'} the {side}"
            case Related(subject=subject, predicate=predicate, object=target):
                lead = "to the " if predicate in ("left of", "right of") else ""
                return f"{a(subject)} {lead}{predicate} {a(target)}"
        return self.term.text


def grounds(claim: Claim, scene: Scene) -> list[Fact]:
    """Return facts that make the claim as true, or as false, of any image as it is of the scene.

    An unknown claim is no label, and has none. A false one rests on just one false term, the easiest to check.
    """
    label = claim.evaluate(scene)
    if label == Truth.UNKNOWN:
        return []
    each = [_of_term(term, scene) for term in claim.terms if term.evaluate(scene) == label]
    if label == Truth.FALSE:
        return min(each, key=lambda facts: max(get_args(Kind).index(fact.kind) for fact in facts))
    return list(dict.fromkeys(fact for facts in each for fact in facts))


def _of_term(term: _Simple | Absent | HasAttribute | Statement, scene: Scene) -> list[Fact]:
    if isinstance(term, Absent):
        term = Exists(thing=term.thing)
    holds = term.evaluate(scene) == Truth.TRUE
    if isinstance(term, Statement):
        return [Fact(term, holds)]
    if isinstance(term, HasAttribute):
        term = Exists(thing=term.thing.but(attributes={**term.thing.attributes, term.key: term.value}))
    if isinstance(term, Exists):
        return _of_presence(term.thing, holds, scene)
    needed = [] if isinstance(term, Count) and term.n == 0 else _things(term)
    things = [_categorised(thing) for thing in _things(term)]
    whole, bare = _about(term, things), _about(term, [Thing(name=thing.name) for thing in things])
    if not holds:
        for thing in needed:
            if Exists(thing=thing).evaluate(scene) == Truth.FALSE:
                return _of_presence(thing, False, scene)
        # "No dog is left of a cat" covers the red dogs too. "Not two dogs" says nothing of how many are red.
        enough = not isinstance(term, Count) and bare.evaluate(_by_category(scene, things)) == Truth.FALSE
        return [Fact(bare if enough else whole, False)]
    present = [fact for thing in needed for fact in _of_presence(thing, True, scene)]
    names = [entity.name for entity in _by_category(scene, things).entities if entity.clear]
    if isinstance(term, Count) or any(_is_narrowed(thing) and names.count(thing.name) > 1 for thing in things):
        return [*present, Fact(whole, True)]
    # If there is a red dog and "the" dog is left of a cat, then a red dog is left of a cat.
    sole = [Thing(name=thing.name, definite=thing.definite or _is_narrowed(thing)) for thing in things]
    return [*present, Fact(_about(term, sole), True)]


def _of_presence(thing: Thing, holds: bool, scene: Scene) -> list[Fact]:
    thing = _categorised(thing).but(definite=False)
    whole, bare = Exists(thing=thing), Exists(thing=Thing(name=thing.name))
    if holds:
        return list(dict.fromkeys([Fact(bare, True), Fact(whole, True)]))
    return [Fact(bare if bare.evaluate(_by_category(scene, [thing])) == Truth.FALSE else whole, False)]


def _is_narrowed(thing: Thing) -> bool:
    return bool(thing.attributes or thing.alias)


def _things(term: _Simple) -> list[Thing]:
    return [term.subject, term.object] if isinstance(term, Related) else [term.thing]


def _about(term: _Simple, things: list[Thing]) -> _Simple:
    return term.but(subject=things[0], object=things[1]) if isinstance(term, Related) else term.but(thing=things[0])


def _categorised(thing: Thing) -> Thing:
    if thing.name not in _CATEGORIES:
        return thing
    return thing.but(name=_CATEGORIES[thing.name], alias=thing.alias or thing.name)


def _by_category(scene: Scene, things: list[Thing]) -> Scene:
    """Return the scene with "man" called "person", and with no more of these things than it lists."""
    entities = tuple(e.but(name=_CATEGORIES[e.name]) if e.name in _CATEGORIES else e for e in scene.entities)
    return scene.but(entities=entities, complete=frozenset(thing.name for thing in things))

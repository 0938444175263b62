"""Plain questions about any boxed thing. The untuned model answers them, so teaching them keeps a model near it."""

from collections.abc import Iterable, Sequence
from random import Random

from cfsdk import Entity, Question
from cfsdk.kit import nouns
from cfsdk_plugins.methods.defacto.locating import KINDS
from cfsdk_plugins.methods.defacto.masks import covered
from cfsdk_plugins.methods.defacto.replies import MOST_BOXES

_LEAST_AREA = 0.03
_IN_VIEW, _HIDDEN = 0.25, 0.9  # A thing that masks cover by a share between these is not asked about.

# Each is worded for one thing and for several. The lists are model-labelled.
_OF_ANY = (
    ("How many {plural} are in the picture?", "How many {plural} can you see?"),
    ("What color is the {}?", "What color are the {plural}?"),
    ("What is next to the {}?", "What is behind the {plural}?"),
    ("Is the {} small?", "Are the {plural} the same size?"),
    ("Does this {} look old?", "Do these {plural} look alike?"),
)
_OF_LIVING = (
    ("What is the {} doing?", "What are the {plural} doing?"),
    ("What is the {} looking at?", "What are the {plural} standing on?"),
    ("Is the {} sitting down?", "Are these {plural} moving?"),
    ("Is this {} happy?", "Are the {plural} eating?"),
)
_OF_PEOPLE = (
    ("What is the {} holding?", "What are the {plural} holding?"),
    ("What is this {} wearing?", "What are the {plural} wearing?"),
    ("Does the {} have a hat on?", "Is one of the {plural} a child?"),
)
_OF_OBJECTS = (
    ("What kind of {} is this?", "What kind of {plural} are these?"),
    ("What is the {} made of?", "What are the {plural} made of?"),
    ("What is on the {}?", "What are the {plural} on?"),
    ("Is the {} clean?", "Are the {plural} in use?"),
)


def plain_questions(entities: Iterable[Entity], masks: Sequence[Entity], most: int, rng: Random) -> list[Question]:
    """Ask about up to `most` kinds of thing in an image with these masks. Each answer is left as a question mark."""
    named: dict[str, list[Entity]] = {}
    for entity in entities:
        named.setdefault(entity.name, []).append(entity)
    questions, grey = [], covered(mask.box for mask in masks)
    for name, things in named.items():
        cells = covered(thing.box for thing in things)
        if len(things) > MOST_BOXES or cells.mean() < _LEAST_AREA or any(e.crowd or not e.box for e in things):
            continue
        lost = [grey[covered([thing.box])].mean() for thing in things]
        if (hidden := bool(min(lost) >= _HIDDEN)) or max(lost) <= _IN_VIEW:
            own = (
                _OF_LIVING + _OF_PEOPLE if name == "person" else _OF_LIVING if name in KINDS["animal"] else _OF_OBJECTS
            )
            text = rng.choice(_OF_ANY + own)[len(things) > 1].format(nouns.singular(name), plural=nouns.plural(name))
            questions.append(Question(id=name, text=text, answers=("?",), evidence=tuple(things), hidden=hidden))
    return rng.sample(questions, min(most, len(questions)))

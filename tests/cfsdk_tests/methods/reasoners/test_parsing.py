"""Reading captions as claims."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfsdk import Absent, Count, Exists, Located, Related, Thing
from cfsdk.kit import nouns
from cfsdk_plugins.evaluators.group_wording import FORMS, PREDICATES, worded
from cfsdk_plugins.methods.reasoners.parsing import categories, parse

NAMES = frozenset(nouns.COCO_NAMES)
DOG, CAT, MAN = Thing(name="dog"), Thing(name="cat"), Thing(name="person", alias="man")


def terms(text):
    claim = parse(text, NAMES)
    return claim and set(map(repr, claim.terms))


def related(predicate):
    return Related(subject=DOG, predicate=predicate, object=CAT)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "A DOG on the left and a cat on the right.",
            [Located(thing=DOG, side="left"), Located(thing=CAT, side="right")],
        ),
        ("in the upper left corner, a dog", [Located(thing=DOG, side="top"), Located(thing=DOG, side="left")]),
        ("a cat with a dog to its left", [related("left of")]),
        ("a dog on the cat's right", [related("right of")]),
        ("a dog lower down than a cat", [related("below")]),
        ("a street with no cars", [Absent(thing=Thing(name="car"))]),
        ("neither a dog nor a cat", [Absent(thing=DOG), Absent(thing=CAT)]),
        ("there isn't a dog or a cat", [Absent(thing=DOG), Absent(thing=CAT)]),
        ("a cat is here, but the dog is not", [Exists(thing=CAT), Absent(thing=DOG)]),
        ("no dogs, trees or cats", [Absent(thing=DOG), Absent(thing=CAT)]),
        ("a yard free of dogs and cats", [Absent(thing=DOG), Absent(thing=CAT)]),
        ("dogs and cats are absent", [Absent(thing=DOG), Absent(thing=CAT)]),
        ("no dog and a cat", [Absent(thing=DOG), Exists(thing=CAT)]),
        ("a dog-free park", [Absent(thing=DOG)]),
        ("a dog instead of a cat", [Exists(thing=DOG), Absent(thing=CAT)]),
        ("the dog is missing", [Absent(thing=DOG)]),
        ("3 small men with a dog", [Count(thing=MAN, n=3), Exists(thing=DOG)]),
        ("dogs in the photo: two", [Count(thing=DOG, n=2)]),
        ("as for dogs, there are 3 of them", [Count(thing=DOG, n=3)]),
        ("a man in red", [Exists(thing=MAN.but(attributes={"colour": "red"}))]),
        # What it does not know is passed over, and is not pinned on what it knows.
        ("a dog under a tree", [Exists(thing=DOG)]),
        ("a dog at the top of a hill", [Exists(thing=DOG)]),
        ("a dog on a red rug", [Exists(thing=DOG)]),
        ("two trees behind a dog", [Exists(thing=DOG)]),
        ("a dog right next to a cat", [Exists(thing=DOG), Exists(thing=CAT)]),
        ("a dog on a black and white rug", [Exists(thing=DOG)]),
        ("a two year old dog", [Exists(thing=DOG)]),
        ("dog number 7 at 10:10", [Exists(thing=DOG)]),
        ("dogs at gate 7", [Exists(thing=DOG)]),
        ("dogs, one asleep", [Exists(thing=DOG)]),
        ("one of the dogs", [Exists(thing=DOG)]),
        ("two riders with their dogs", [Count(thing=MAN.but(alias="rider"), n=2), Exists(thing=DOG)]),
        ("a man turning to the left with a rope in his right hand", [Exists(thing=MAN)]),
        ("a tree on the left and a dog on the right", [Located(thing=DOG, side="right")]),
        ("a cat on the right is smaller than the dog", [Located(thing=CAT, side="right"), Exists(thing=DOG)]),
        ("none of the dogs are here", [Absent(thing=DOG)]),
        ("a dog in this one", [Exists(thing=DOG)]),
        ("a dog left with a cat", [Exists(thing=DOG), Exists(thing=CAT)]),
    ],
)
def test_a_caption_is_read_as_its_claim(text, expected):
    assert terms(text) == set(map(repr, expected))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a sunset",
        "a dog with no leash",
        "the dog is not on a bed",
        "no dog on the left",
        "at least two dogs",
        "the dog is not chasing the cat",
        "a woman not smiling for the photo",
        "a pizza missing a slice",
        "not only a dog but also a cat",
        "not two dogs but three",
        "a woman but no men",
        "a street with no cars, people walk by",
        "no cats, dogs only",
        "a man holding a cat is to the left of a car",
        "two men and two women",
        "a dog or a cat",
        "up to three dogs",
    ],
)
def test_what_no_claim_can_say_is_not_parsed(text):
    assert terms(text) is None


@pytest.mark.parametrize("name", ["dog", "skis", "person", "sports ball", "wine glass", "vehicle"])
def test_the_wordings_of_axes_are_read_as_they_are_meant(name):
    def plain(text):
        def bare(term):
            things = {key: part for key, part in vars(term).items() if isinstance(part, Thing)}
            return term.but(**{key: part.but(alias=None) for key, part in things.items()})

        return {repr(bare(term)) for term in parse(text, NAMES).terms}

    thing = Thing(name=name)
    meanings = {
        "located": {side: [Located(thing=thing, side=side)] for side in PREDICATES},
        "related": {side: [Related(subject=thing, predicate=p, object=CAT)] for side, p in PREDICATES.items()},
        "alone": {True: [Exists(thing=thing)], False: [Absent(thing=thing)]},
        "beside": {True: [Exists(thing=CAT), Exists(thing=thing)], False: [Exists(thing=CAT), Absent(thing=thing)]},
        "counted": {n: [Count(thing=thing, n=n)] for n in (1, 4)},
        "coloured": {"red": [Exists(thing=thing.but(attributes={"colour": "red"}))]},
    }
    for form, values in meanings.items():
        for template in (*FORMS[form].plain, *FORMS[form].held_out):
            for value, expected in values.items():
                assert plain(text := worded(template, name, value, "cat")) == set(map(repr, expected)), text


def test_a_noun_may_mean_several_categories():
    for text, expected in (("a bike", ["bicycle", "motorcycle"]), ("a fruit", ["banana", "apple", "orange"])):
        assert categories(parse(text, NAMES).terms[0].thing, nouns.COCO_NAMES) == expected


WORDS = "a the dog cats no not left of above two red is and , . than it its 's on top or missing é".split()  # noqa: SIM905


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=9))
def test_any_words_give_no_claim_or_one_about_the_things_that_they_name(words):
    claim = parse(" ".join(words), NAMES)
    named = {part.name for t in (claim.terms if claim else ()) for part in vars(t).values() if isinstance(part, Thing)}
    assert named <= {word.removesuffix("s") for word in words}

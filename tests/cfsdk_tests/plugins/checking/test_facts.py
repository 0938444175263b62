from collections import Counter
from random import Random

import pytest

from cfsdk import Absent, Claim, Count, Exists, HasAttribute, Located, Related, Relation, Statement, Thing, Truth
from cfsdk_plugins.filters.facts import grounds
from cfsdk_plugins.filters.vqa import question
from cfsdk_tests.support.scenes import at, scene

DOG, CAT, BUS = Thing(name="dog"), Thing(name="cat"), Thing(name="bus")
RED, BLUE = ({"colour": colour} for colour in ("red", "blue"))
RED_DOG, BLUE_DOG = DOG.but(attributes=RED), DOG.but(attributes=BLUE)
SCENE = scene(
    at("dog", 0.2, attributes=RED, aliases=("puppy",)),
    at("cat", 0.8),
    relations=[
        Relation(subject="dog", predicate="chasing", object="cat"),
        Relation(subject="dog", predicate="riding", object="cat", holds=False),
    ],
    statements={"it rains": False},
)


def related(subject, predicate, target):
    return Related(subject=subject, predicate=predicate, object=target, one_way=True)


def said(claim, given=SCENE):
    return [f"{fact.kind}{'+' if fact.holds else '-'} {fact.text}" for fact in grounds(claim, given)]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([Exists(thing=RED_DOG), Exists(thing=DOG)], ["presence+ a dog", "attribute+ a red dog"]),
        ([Exists(thing=DOG.but(alias="puppy"))], ["presence+ a dog", "attribute+ a puppy"]),
        ([HasAttribute(thing=DOG.but(definite=True), key="colour", value="blue")], ["attribute- a blue dog"]),
        ([Exists(thing=BUS.but(attributes=RED))], ["presence- a bus"]),
        ([Absent(thing=BUS)], ["presence- a bus"]),
        ([Absent(thing=CAT)], ["presence+ a cat"]),
        ([Exists(thing=CAT), Exists(thing=BLUE_DOG), Exists(thing=BUS)], ["presence- a bus"]),
        ([Count(thing=DOG, n=2)], ["count- exactly two dogs"]),
        ([Located(thing=RED_DOG, side="right")], ["position- a dog on the right"]),
        ([related(DOG, "left of", BUS)], ["presence- a bus"]),
        ([related(CAT, "chasing", RED_DOG)], ["roles- a cat chasing a dog"]),
        ([related(DOG, "chasing", CAT)], ["presence+ a dog", "presence+ a cat", "action+ a dog chasing a cat"]),
        ([related(DOG, "riding", CAT)], ["action- a dog riding a cat"]),
        ([Exists(thing=RED_DOG.but(alias="puppy"))], ["presence+ a dog", "attribute+ a red dog", "attribute+ a puppy"]),
        ([Statement(text="it rains")], ["statement- it rains"]),
        ([Exists(thing=CAT.but(attributes=RED))], []),
    ],
)
def test_a_label_rests_on_its_simplest_facts(terms, expected):
    assert said(Claim.of(*terms)) == expected


def test_boxes_cannot_say_which_of_two_dogs_is_the_red_one():
    two = scene(at("dog", 0.2, attributes=RED), at("dog", 0.8, id="2", attributes=BLUE))
    claim, classes = Claim.of(Located(thing=RED_DOG, side="left")), frozenset({"dog"})
    assert not grounds(claim, two)[-1].is_for_boxes(classes)
    assert grounds(claim, SCENE)[-1].is_for_boxes(classes)
    assert not grounds(claim, SCENE)[-1].is_for_boxes(frozenset({"cat"}))


def test_a_denial_is_asked_as_the_plain_question():
    asked = [question(grounds(Claim.of(term), SCENE)[0]) for term in (Absent(thing=BUS), Count(thing=DOG, n=2))]
    assert [text.partition(" in the image?")[0] for text in asked] == ["Is there a bus", "Are there exactly two dogs"]


def test_the_colour_is_asked_openly_only_where_one_thing_can_be_meant():
    two = scene(at("dog", 0.2, attributes=RED), at("dog", 0.8, id="2", attributes=BLUE))
    asked = [question(grounds(Claim.of(Exists(thing=RED_DOG)), given)[-1]) for given in (SCENE, two)]
    assert [text.partition("?")[0] for text in asked] == ["What color is the dog", "Is there a red dog in the image"]


def test_an_image_of_which_the_facts_hold_has_the_label():
    rng, reached = Random(0), Counter()

    def any_scene():
        entities = [
            at(rng.choice(("dog", "cat")), rng.choice((0.2, 0.8)), id=str(id), attributes=rng.choice((RED, BLUE)))
            for id in range(rng.randint(1, 3))
        ]
        return scene(*entities)

    def thing():
        return Thing(name=rng.choice(("dog", "cat")), attributes=rng.choice(({}, RED, BLUE)))

    makers = [
        lambda: Exists(thing=thing()),
        lambda: Absent(thing=thing()),
        lambda: Count(thing=thing(), n=rng.randint(0, 2)),
        lambda: HasAttribute(thing=thing().but(attributes={}), key="colour", value="red"),
        lambda: Located(thing=thing(), side="left"),
        lambda: related(thing(), "left of", thing()),
    ]
    drawn = [any_scene() for _ in range(60)]
    for _ in range(500):
        asked, claim = any_scene(), Claim.of(*(rng.choice(makers)() for _ in range(rng.randint(1, 2))))
        label, facts = claim.evaluate(asked), grounds(claim, asked)
        for image in [asked, *drawn]:
            hold = all(fact.term.evaluate(image) == (Truth.TRUE if fact.holds else Truth.FALSE) for fact in facts)
            assert hold or image is not asked
            assert not hold or claim.evaluate(image) == label
            reached[label, hold] += 1
    assert len(reached) == 4
    assert min(reached.values()) > 1000

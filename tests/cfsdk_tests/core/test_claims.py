import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cfsdk import (
    Absent,
    Claim,
    Count,
    Entity,
    Exists,
    HasAttribute,
    Located,
    Mask,
    Related,
    Relation,
    Scene,
    Statement,
    Thing,
    Truth,
)
from cfsdk_tests.support.scenes import NAMES, at, scene

TRUE, FALSE, UNKNOWN = Truth.TRUE, Truth.FALSE, Truth.UNKNOWN
DOG, CAT = Thing(name="dog"), Thing(name="cat")
LEFT = Related(subject=DOG, predicate="left of", object=CAT)
RIGHT = Related(subject=DOG, predicate="right of", object=CAT)
RED = HasAttribute(thing=DOG, key="colour", value="red")
CROWD = at("dog", 0.5, id="crowd", crowd=True)
BOXLESS = Entity(id="dog", name="dog"), Entity(id="cat", name="cat")


@pytest.mark.parametrize(
    ("term", "given_scene", "expected"),
    [
        (Exists(thing=DOG), scene(at("dog", 0.2), at("cat", 0.8)), TRUE),
        (Exists(thing=DOG), scene(at("dog", 0.2, clear=False)), UNKNOWN),
        (Exists(thing=Thing(name="dog", alias="puppy")), scene(at("dog", 0.2)), UNKNOWN),
        (Exists(thing=Thing(name="dog", alias="puppy")), scene(at("dog", 0.2, aliases=("puppy",))), TRUE),
        (Absent(thing=CAT), scene(at("dog", 0.2)), TRUE),
        (Absent(thing=CAT), scene(at("dog", 0.2), complete=()), UNKNOWN),
        (Absent(thing=CAT), scene(at("dog", 0.2, resembles=("cat",))), UNKNOWN),
        (Absent(thing=DOG), scene(at("dog", 0.2), complete=()), FALSE),
        (Count(thing=DOG, n=2), scene(at("dog", 0.2), at("dog", 0.8, id="2")), TRUE),
        (Count(thing=DOG, n=1), scene(at("dog", 0.2), at("dog", 0.8, id="2"), complete=()), FALSE),
        (Count(thing=DOG, n=3), scene(at("dog", 0.2), at("dog", 0.8, id="2")), FALSE),
        (Count(thing=DOG, n=1), scene(at("dog", 0.2), at("dog", 0.8, id="2", clear=False)), UNKNOWN),
        (Count(thing=DOG, n=1), scene(at("dog", 0.2), CROWD), UNKNOWN),
        (Count(thing=DOG, n=9), scene(at("dog", 0.2), CROWD), UNKNOWN),
        (RED, scene(at("dog", 0.2, attributes={"colour": "red"})), TRUE),
        (
            RED,
            scene(at("dog", 0.2, attributes={"colour": "blue"}), at("cat", 0.8, attributes={"colour": "red"})),
            FALSE,
        ),
        (RED, scene(at("dog", 0.2, attributes={"colour": "orange"})), UNKNOWN),
        (RED, scene(at("dog", 0.2)), UNKNOWN),
        (LEFT, scene(at("dog", 0.2), at("cat", 0.8)), TRUE),
        (RIGHT, scene(at("dog", 0.2), at("cat", 0.8)), FALSE),
        (LEFT, scene(at("dog", 0.45), at("cat", 0.55)), UNKNOWN),
        (LEFT, scene(at("dog", 0.5, 0.2), at("cat", 0.5, 0.8)), FALSE),
        (LEFT.but(predicate="above"), scene(at("dog", 0.5, 0.2), at("cat", 0.5, 0.8)), TRUE),
        (RIGHT, scene(at("dog", 0.2), at("cat", 0.5), at("dog", 0.8, id="2", clear=False)), UNKNOWN),
        (LEFT, scene(*BOXLESS, relations=[Relation(subject="cat", predicate="right of", object="dog")]), TRUE),
        (RIGHT, scene(*BOXLESS, relations=[Relation(subject="cat", predicate="right of", object="dog")]), FALSE),
        (LEFT.but(predicate="chasing"), scene(at("dog", 0.2), at("cat", 0.8)), UNKNOWN),
        (Located(thing=DOG, side="left"), scene(at("dog", 0.2)), TRUE),
        (Located(thing=DOG, side="left"), scene(at("dog", 0.45)), UNKNOWN),
        (Located(thing=DOG, side="right"), scene(at("dog", 0.2)), FALSE),
        (Located(thing=DOG, side="bottom"), scene(at("dog", 0.2, 0.8)), TRUE),
        (Statement(text="hello"), scene(statements={"hello": True}), TRUE),
        (Statement(text="hello"), scene(statements={"hello": True}).edited(put=(at("dog", 0.2),)), UNKNOWN),
    ],
)
def test_a_term_on_a_scene(term, given_scene, expected):
    assert Claim.of(term).evaluate(given_scene) == expected


def test_one_false_term_outweighs_an_unknown_one():
    only_dog = scene(at("dog", 0.2))
    assert Claim.of(Exists(thing=DOG), RED).evaluate(only_dog) == UNKNOWN
    assert Claim.of(Exists(thing=CAT), RED).evaluate(only_dog) == FALSE


places = st.integers(10, 54).map(lambda n: n / 64)
entities = st.builds(
    at, st.sampled_from(["dog", "cat"]), places, places, st.sampled_from([0.125, 0.25]), clear=st.booleans()
)
scenes = st.builds(
    lambda found, complete: scene(*(e.but(id=str(i)) for i, e in enumerate(found)), complete=complete),
    st.lists(entities, max_size=4),
    st.sets(st.sampled_from(sorted(NAMES))),
)
terms = st.sampled_from([LEFT, RIGHT, Absent(thing=DOG), Count(thing=CAT, n=2), Located(thing=CAT, side="top")])


@given(scenes)
def test_left_of_is_the_converse_and_the_mirror_of_right_of(any_scene):
    converse = Related(subject=CAT, predicate="right of", object=DOG)
    assert LEFT.evaluate(any_scene) == converse.evaluate(any_scene) == RIGHT.evaluate(any_scene.mirrored())


@given(scenes, terms)
def test_knowing_more_never_overturns_a_label(any_scene, term):
    certain = any_scene.but(entities=tuple(e.but(clear=True) for e in any_scene.entities), complete=NAMES)
    assert term.evaluate(any_scene) in (UNKNOWN, term.evaluate(certain))


@given(scenes, terms)
def test_scenes_and_claims_survive_json(any_scene, term):
    assert Scene.model_validate_json(any_scene.model_dump_json()) == any_scene
    assert Claim.model_validate_json(Claim.of(term).model_dump_json()) == Claim.of(term)


def test_mirroring_flips_masks():
    mask = Mask.from_array(np.array([[1, 0, 0], [1, 1, 0]]))
    flipped = scene(at("dog", 0.2, mask=mask)).mirrored().entities[0].mask
    assert flipped.to_array().tolist() == [[0, 0, 1], [0, 1, 1]]


def test_the_dog_is_unknown_where_there_are_two():
    two = scene(at("dog", 0.2), at("dog", 0.8, id="2"))
    assert Located(thing=DOG, side="left").evaluate(two) == TRUE
    assert Located(thing=DOG.but(definite=True), side="left").evaluate(two) == UNKNOWN
    assert Located(thing=DOG.but(definite=True), side="left").evaluate(scene(at("dog", 0.2))) == TRUE

"""Small scenes, and sets with any labels."""

import io

from PIL import Image

from cfsdk import Box, Caption, Claim, CounterfactualSet, Edit, Entity, Exists, Member, Pair, Scene, Statement, Thing

NAMES = frozenset({"dog", "cat", "bus", "person"})


def at(name, x, y=0.5, size=0.2, **fields):
    return Entity(**{"id": name, "name": name, "box": Box.around(x, y, size, size), **fields})


def scene(*entities, **fields):
    return Scene(**{"entities": entities, "complete": NAMES, **fields})


def there_is(*names):
    return Caption(text=" and ".join(names), claim=Claim.of(*(Exists(thing=Thing(name=name)) for name in names)))


def free_text(text):
    return Caption(text=text, claim=Claim.of(Statement(text=text)))


def png(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def flat(colour):
    return png(Image.new("RGB", (32, 32), colour))


def decoded(member):
    return Image.open(io.BytesIO(member.image))


def pets(images=(b"0", b"1", b"2"), id="s", split="heldout"):
    """Return a set of a dog, then a dog and a cat, then a cat."""
    dog, cat = at("dog", 0.2), at("cat", 0.8)
    added = Pair(before=there_is("dog"), after=there_is("dog", "cat"))
    replaced = Pair(before=there_is("dog"), after=there_is("cat"))
    members = [
        Member(images[0], scene(dog), Edit(kind="none", operation="none")),
        Member(images[1], scene(dog, cat), Edit(kind="add", operation="add"), (added,)),
        Member(images[2], scene(cat), Edit(kind="attribute", operation="replace"), (replaced,)),
    ]
    return CounterfactualSet.of(id, id, split, members)


def labelled(id, labels, texts=None):
    """Return a set with these labels, whose captions are free text."""
    texts = texts or [f"caption {j} of set {id} here" for j in range(len(labels[0]))]
    members = tuple(Member(f"{id}/{i}".encode(), Scene(), Edit(kind="x", operation="x")) for i in range(len(labels)))
    return CounterfactualSet(id, id, "train", members, tuple(map(free_text, texts)), tuple(map(tuple, labels)))

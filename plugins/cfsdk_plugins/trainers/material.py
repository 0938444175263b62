"""What a trainer shows the model: the sets as they are, or a control that leaves something out of them."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from cfsdk import Caption, Claim, CounterfactualSet, Edit, Member, Pair, Sample, Scene, Skip, Statement


def diagonal(item: CounterfactualSet) -> CounterfactualSet:
    """Take caption i as true of image i alone, and forget the further captions."""
    first, *edited = item.members
    captions = item.captions[: len(item.members)]
    edited = [replace(m, pairs=(Pair(before=captions[0], after=c),)) for m, c in zip(edited, captions[1:], strict=True)]
    labels = tuple(tuple(1 if i == j else -1 for j in range(len(captions))) for i in range(len(captions)))
    return replace(item, members=(first, *edited), captions=captions, labels=labels)


def unedited(item: CounterfactualSet) -> CounterfactualSet:
    """Put member 0's image in every place, so that the edits live on only as false captions."""
    first = item.members[0]
    members = tuple(replace(member, image=first.image, scene=first.scene) for member in item.members)
    return replace(item, members=members, labels=item.labels[:1] * len(members))


def photos(samples: Sequence[Sample], captions: int) -> list[CounterfactualSet]:
    """Make a set of one of each source photo, with up to so many of its own captions."""
    sets = []
    for sample in samples:
        own = list(dict.fromkeys(sample.captions))
        if not own or sample.path is None:
            continue
        texts = Random(sample.id).sample(own, len(own))[:captions]
        scene = Scene(statements=dict.fromkeys(own, True))
        try:
            sample.open()
        except Skip:  # The run has named it among its drops.
            continue
        member = Member(sample.path.read_bytes(), scene, Edit(kind="none", operation="none"))
        said = tuple(Caption(text=text, claim=Claim.of(Statement(text=text))) for text in texts)
        sets.append(CounterfactualSet(sample.id, sample.id, "train", (member,), said, ((1,) * len(said),)))
    return sets

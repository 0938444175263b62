"""What a trainer shows the model: the sets as they are, or a control that leaves something out of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from cfsdk import Caption, Claim, CounterfactualSet, Edit, Member, Pair, Sample, Scene, Skip, Statement


class Mapped(Sequence[CounterfactualSet]):
    """Sets that are made from other things each time that they are asked for, and so take no memory."""

    def __init__(self, make: Callable[[Any], CounterfactualSet], things: Sequence[Any]) -> None:
        self._make, self._things = make, things

    def __len__(self) -> int:
        return len(self._things)

    def __getitem__(self, index: Any) -> Any:
        return Mapped(self._make, self._things[index]) if isinstance(index, slice) else self._make(self._things[index])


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


def photos(samples: Iterable[Sample], captions: int) -> Sequence[CounterfactualSet]:
    """Make a set of one of each source photo, with up to so many of its own captions."""

    def alone(sample: Sample) -> CounterfactualSet:
        assert sample.path
        own = list(dict.fromkeys(sample.captions))
        texts = Random(sample.id).sample(own, len(own))[:captions]
        scene = Scene(statements=dict.fromkeys(own, True))
        member = Member(sample.path.read_bytes(), scene, Edit(kind="none", operation="none"))
        said = tuple(Caption(text=text, claim=Claim.of(Statement(text=text))) for text in texts)
        return CounterfactualSet(sample.id, sample.id, "train", (member,), said, ((1,) * len(said),))

    return Mapped(alone, [s.but(scene=Scene()) for s in samples if s.captions and _opens(s)])


def _opens(sample: Sample) -> bool:
    try:
        sample.open()
    except Skip:  # It has no photo, or the run has named it among its drops.
        return False
    return True

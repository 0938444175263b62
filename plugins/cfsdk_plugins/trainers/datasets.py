"""What a trainer shows the model: the sets as they are, or a control that leaves something out of them."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from cfsdk import CounterfactualSet, Edit, Member, Pair, Sample, Scene, Skip
from cfsdk.kit.wording import stated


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
    return replace(item, members=(replace(first, pairs=()), *edited), captions=captions, labels=labels)


def unedited(item: CounterfactualSet) -> CounterfactualSet:
    """Put member 0's image in every place, so that the edits live on only as false captions."""
    first = item.members[0]
    members = tuple(replace(member, image=first.image, scene=first.scene) for member in item.members)
    return replace(item, members=members, labels=item.labels[:1] * len(members))


def only(sets: Sequence[CounterfactualSet], retrieved: bool) -> Sequence[CounterfactualSet]:
    """Leave out the members that were edited, or else those that were retrieved, and any set that then has none."""

    def kept(item: CounterfactualSet) -> CounterfactualSet:
        wanted = (at for at, member in enumerate(item.members) if (member.edit.operation == "retrieve") == retrieved)
        return item.keep({0, *wanted})

    numbers = []
    for number, item in enumerate(sets):
        with suppress(Skip):
            kept(item)
            numbers.append(number)
    return Mapped(lambda number: kept(sets[number]), numbers)


def some(sets: Sequence[CounterfactualSet], seed: int, most: int = 1000) -> list[CounterfactualSet]:
    """Draw as many sets as a code or a teacher is fitted to, in their stored order."""
    return [sets[at] for at in sorted(Random(f"{seed}/fitted").sample(range(len(sets)), min(len(sets), most)))]


def photos(samples: Iterable[Sample], captions: int) -> Sequence[CounterfactualSet]:
    """Make a set of one of each source photo, with up to so many of its own captions."""

    def alone(sample: Sample) -> CounterfactualSet:
        assert sample.path
        own = list(dict.fromkeys(sample.captions))
        texts = Random(sample.id).sample(own, len(own))[:captions]
        scene = sample.scene.but(statements=dict.fromkeys(own, True) | sample.scene.statements)
        member = Member(sample.path.read_bytes(), scene, Edit(kind="none", operation="none"))
        said = tuple(map(stated, texts))
        return CounterfactualSet(sample.id, sample.id, "train", (member,), said, ((1,) * len(said),))

    usable = (sample for sample in samples if sample.captions and opens(sample))
    return Mapped(alone, [sample.but(scene=Scene(statements=sample.scene.statements)) for sample in usable])


def stamp(samples: Iterable[Sample]) -> str:
    """Describe the photos and captions that a trainer takes from outside the sets."""
    return repr([(s.id, s.captions, s.path and s.path.is_file() and _glance(s.path)) for s in samples])


def _glance(photo: Path) -> tuple[int, int]:
    """Tell a photo from another without reading it all, and without its date, which a copy changes."""
    with photo.open("rb") as file:
        return photo.stat().st_size, zlib.crc32(file.read(2**14))


def opens(sample: Sample) -> bool:
    try:
        sample.open()
    except Skip:  # It has no photo, or the run has named it among its drops.
        return False
    return True

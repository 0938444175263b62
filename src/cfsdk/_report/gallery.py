"""Sets laid out side by side, with the changed words marked."""

import base64
import io
from collections import defaultdict
from difflib import SequenceMatcher
from itertools import chain, zip_longest
from typing import Any

from cfsdk._data.sample import open_image
from cfsdk._data.sets import CounterfactualSet

_MOST_SETS = 40
_THUMBNAIL = (288, 288)


class Gallery:
    """Keeps a bounded sample of sets that covers each split and kind of edit."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, str], list[CounterfactualSet]] = defaultdict(list)

    def consider(self, item: CounterfactualSet) -> None:
        group = self._groups[item.split, item.members[1].edit.kind]
        if len(group) < _MOST_SETS:
            group.append(item)

    def cards(self) -> list[dict[str, Any]]:
        in_turn = [item for item in chain.from_iterable(zip_longest(*self._groups.values())) if item]
        return [_card(item) for item in in_turn[:_MOST_SETS]]


def changed_words(text: str, other: str) -> list[tuple[str, bool]]:
    """Return each word of a text, and whether it differs from the other text."""
    words = text.split()
    matcher = SequenceMatcher(a=words, b=other.split(), autojunk=False)
    same = {at for start, _, size in matcher.get_matching_blocks() for at in range(start, start + size)}
    return [(word, at not in same) for at, word in enumerate(words)]


def _card(item: CounterfactualSet) -> dict[str, Any]:
    members = []
    for index, member in enumerate(item.members):
        pair = member.pairs[0] if index else item.members[1].pairs[0]
        before, after = (
            changed_words(pair.before.text, pair.after.text),
            changed_words(pair.after.text, pair.before.text),
        )
        members.append(
            {
                "image": _thumbnail(member.image),
                "edit": member.edit,
                "requested": index in item.unchecked,
                "text": item.captions[index].text,
                "caption": after if index else before,
                "before": before if index else None,
            }
        )
    return {"set": item, "members": members}


def _thumbnail(encoded: bytes) -> str:
    image, file = open_image(io.BytesIO(encoded)), io.BytesIO()
    image.thumbnail(_THUMBNAIL)
    image.save(file, "JPEG", quality=80)
    return base64.b64encode(file.getvalue()).decode()

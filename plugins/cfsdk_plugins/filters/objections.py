"""Choosing which members to drop, so that no label that was objected to stays in a set."""

from collections import defaultdict

from cfsdk import CounterfactualSet


class Objections:
    """Collects faulty labels. Each goes if its image is dropped, or if every member that brought its caption is.

    So a stray cat in the unedited image costs the member that adds a cat, and not the whole set.

    Attributes:
        dropped: The reason for each member that must go.
    """

    def __init__(self, item: CounterfactualSet) -> None:
        self.dropped: dict[int, str] = {}
        self._item = item
        self._open: list[tuple[int, int, str]] = []
        self._authors: list[set[int]] = [set() for _ in item.captions]
        for member in range(len(item.members)):
            for pair in item.pair_indices(member):
                for caption in pair:
                    self._authors[caption].add(member)

    def stays(self, caption: int) -> bool:
        """Say whether a caption is still in the set."""
        return not self._authors[caption] or bool(self._authors[caption] - self.dropped.keys())

    def add(self, member: int, faults: dict[int, str]) -> None:
        """Object to labels in a member's row, given as a reason for each caption."""
        own = [reason for caption, reason in faults.items() if member in (self._authors[caption] or {member})]
        if own:
            self.dropped.setdefault(member, own[0])
        elif member == 0 and faults:
            for caption, reason in faults.items():
                for author in self._authors[caption]:
                    self.dropped.setdefault(author, _elsewhere(reason, 0))
            if len(self.dropped) == len(self._item.members) - 1:
                self.dropped[0] = next(iter(faults.values()))
        else:
            self._open += [(member, caption, reason) for caption, reason in faults.items()]

    def settle(self) -> None:
        """Drop the member with a part in the most objections, until none is left."""
        while left := [each for each in self._open if each[0] not in self.dropped and self.stays(each[1])]:
            parts: dict[int, float] = defaultdict(float)
            reasons: dict[int, str] = {}
            for member, _, reason in left:  # Listed first, so that in a tie it is the faulty image that goes.
                parts[member] += 1
                reasons.setdefault(member, reason)
            for member, caption, reason in left:
                authors = sorted(self._authors[caption] - self.dropped.keys())
                for author in authors:
                    parts[author] += 1 / len(authors)
                    reasons.setdefault(author, _elsewhere(reason, member))
            worst = max(parts, key=parts.__getitem__)
            self.dropped[worst] = reasons[worst]


def _elsewhere(reason: str, member: int) -> str:
    return f"{reason}; that is member {member}, whose label for this member's caption rests on it"

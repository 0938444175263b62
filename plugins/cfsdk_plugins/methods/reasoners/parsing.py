"""Reading a caption as a claim.

It finds the things that a caption names, and attaches each denial, number, colour and place to one of them. Other words
are passed over, so a claim may say less than its caption.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, dropwhile, permutations

from cfsdk import Absent, Claim, Count, Exists, Located, Related, Term, Thing
from cfsdk.kit import colours, nouns
from cfsdk.kit.nouns import Mention, words

KINDS = {
    "animal": words("bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe"),
    "vehicle": words("bicycle, car, motorcycle, airplane, bus, train, truck, boat"),
    "fruit": words("banana, apple, orange"),
}
"""Wider nouns, and the categories that each covers."""

_BREAKS = words("and, but, while, whereas, though, although, yet") + tuple(",;.")
_DETERMINERS = words("a, an, the, any, this, that, some, one")
_PREPOSITIONS = words("on, in, at, to, with, near, by, from, for, next, behind, beside, under, above, below")
_MEASURE = re.compile(r"\b(?:pairs? of (?=skis|scissors)|pieces? of )")
_PICTURE = words("photo, photograph, picture, image, frame, shot, scene, view, sight, snapshot, composition, screen")

_NO = words("no, none, without, neither, nor, zero, 0, lacks, lacking, lack, minus, sans, except, excluding, excludes")
_NO_BEFORE_OF = words("free, empty, devoid, clear, instead")
_NOT = words("not, never, nowhere")
_GONE = words("absent, missing, gone, removed, free")
_AFTER_NO = words("a, an, any, the, single, one, even, sign, signs, trace, of, visible")
_SHOWING = words(
    """show, shows, showing, contain, contains, containing, have, has, see, include, includes, including, feature,
    features, depict, depicts, spot, find, wear, wearing, appear, seem, to, be, got"""
)
_SHOWN = words("visible, present, there, here, seen, shown, pictured, included, appear, found, show, anywhere, in")
_IS = words("is, are, was, were")
_BEING = _IS + words("looks, look, appears, appear, seems, seem, s")

_NUMBERS = {word: n for word, n in nouns.NUMBERS.items() if word not in ("a", "an")} | {"1": 1}
_NUMBERS |= {"single": 1, "lone": 1, "solitary": 1, "trio": 3}
_BOUNDS = words(
    "least, most, than, to, over, under, about, twenty, thirty, forty, fifty"
)  # "At least two" is no count.
_BEFORE_A_TALLY = (*words("exactly, precisely, just, only, count, counted, total, get, makes, here"), ",", ";")
_AFTER_A_TALLY = words("of, them, total, all, altogether")
_FACING = re.compile(r"(look|fac|turn|point|star|head|mov|lean)(e?s|e|ed|ing)?")

_SIDES = {
    word: side
    for side, listed in {
        "left": "left, leftmost",
        "right": "right, rightmost",
        "top": "top, topmost, upper, uppermost, higher, above, over",
        "bottom": "bottom, lower, lowermost, below, under, beneath, underneath",
    }.items()
    for word in words(listed)
}
_NEED_AN_OBJECT = words("above, over, below, under, beneath, underneath")
_BEFORE_A_SIDE = words("the, its, s, far, farther, further, upper, lower, top, bottom, to, frame")
_AFTER_A_SIDE = words("hand, side, half, part, edge, corner, portion, section, area, region, end, up, down")
_COMPARING = words("than, compared, relative, relation, respect, comparison")
_PREDICATES = {"left": "left of", "right": "right of", "top": "above", "bottom": "below"}


class _Unparsed(Exception):
    """The caption says something of a thing that no claim can express."""


@lru_cache(maxsize=65536)
def parse(text: str, names: frozenset[str]) -> Claim | None:
    """Return what a caption claims of these categories, or None if it names none or cannot be read safely."""
    try:
        terms = list(_Caption(text, names).terms())
    except _Unparsed:
        return None
    return Claim.of(*terms) if terms else None


def categories(thing: Thing, names: Sequence[str]) -> list[str]:
    """Return those of some categories that a parsed thing may be. A bike may be a bicycle or a motorcycle."""
    word = thing.alias or thing.name
    return [name for name in names if word in nouns.words_for(name) or name in KINDS.get(word, ())]


class _Caption:
    def __init__(self, text: str, names: frozenset[str]) -> None:
        text = re.sub(r"n['’]t\b|(?<=\bis)nt\b|(?<=\bare)nt\b|(?<=\bcan)not\b", " not", text.lower())  # noqa: RUF001
        text = re.sub(rf"\b(?:(?:{'|'.join(_NO_BEFORE_OF)}) of|rather than)\b", "without", _MEASURE.sub("", text))
        self.tokens = re.findall(r"\d+:\d+|[^\W_]+|[.,;]", text)
        self.clauses = list(accumulate(token in _BREAKS for token in self.tokens))
        # `find_mentions` leaves out what is denied, so it is not shown the denials.
        affirmed = " ".join("x" if token in (*_NO, *_NOT) or ":" in token else token for token in self.tokens)
        self.mentions = nouns.find_mentions(affirmed, names | {k for k in KINDS if names.intersection(KINDS[k])})

    def terms(self) -> Iterator[Term]:
        if not self.mentions:
            return
        denied, counts, places = set(self._denied()), dict(self._counts()), list(self._places())
        placed = {mention for subject, _, other in places for mention in (subject, other)}
        if denied & placed:  # "No dog on the left" allows one on the right.
            raise _Unparsed
        things = {mention: self._thing(mention) for mention in self.mentions}
        for first, second in permutations(self.mentions, 2):
            a, b = things[first], things[second]
            # A detector cannot tell the men from the women in "two men and no women".
            alike = set(first.names) & {*second.names, *KINDS.get(second.word, ())} and a.attributes == b.attributes
            if alike and {first, second} & {*denied, *counts} and not denied >= {first, second}:
                raise _Unparsed
            if second.link == "or" and second not in denied:
                raise _Unparsed
        for subject, side, other in places:
            if other:
                yield Related(subject=things[subject], predicate=_PREDICATES[side], object=things[other])
            else:
                yield Located.model_validate({"thing": things[subject], "side": side})
        for mention in self.mentions:
            if mention in denied:
                yield Absent(thing=things[mention])
            elif mention in counts:
                yield Count(thing=things[mention], n=counts[mention])
            elif mention not in placed:
                yield Exists(thing=things[mention])

    def _word(self, at: int) -> str:
        return self.tokens[at] if 0 <= at < len(self.tokens) else "."

    def _rest(self, at: int) -> list[str]:
        """Return the words that follow one in its clause."""
        return [word for i, word in enumerate(self.tokens) if i > at and self.clauses[i] == self.clauses[at]]

    def _around(self, at: int) -> tuple[list[Mention], list[Mention]]:
        """Return the mentions of a word's clause that end before it and after it, the nearest first."""
        near = [mention for mention in self.mentions if self.clauses[mention.span[1] - 1] == self.clauses[at]]
        return [m for m in near[::-1] if m.span[1] <= at], [m for m in near if m.span[1] > at]

    def _next(self, at: int) -> tuple[Mention | None, list[str]]:
        """Return the mention that a word stands in or before, and the words between the two."""
        mention = next((m for m in self.mentions if m.span[1] > at), None)
        gap = self.tokens[at + 1 : mention.span[0]] if mention else []
        return (None, []) if set(gap).intersection(_BREAKS) else (mention, gap)

    def _thing(self, mention: Mention) -> Thing:
        named, end = list(mention.colours), mention.span[1]
        for at, word in enumerate(self._rest(end - 1) if not named else (), end):
            stated = self._word(at - 1) in (*_BEING, "in", "wearing") and self._around(at)[0][:1] == [mention]
            alone = self._word(at + 1) in (*_BREAKS, *_PREPOSITIONS) and self._word(at + 2) not in colours.SPELLINGS
            if word in colours.SPELLINGS and stated and alone:  # "The bus is red", or "a man in red".
                named.append(colours.SPELLINGS[word])
        known = {"colour": named[0]} if len(named) == 1 and named[0] in colours.NAMES else {}
        name = mention.word if mention.word in mention.names else mention.names[0]
        return Thing(name=name, alias=None if name == mention.word else mention.word, attributes=known)

    def _denied(self) -> Iterator[Mention]:
        for at, word in enumerate(self.tokens):
            if word not in (*_NO, *_NOT, *_GONE):
                continue
            (mention, gap), (before, _), rest = self._next(at), self._around(at), self._rest(at)
            between = set(gap) - {*_AFTER_NO, *(_SHOWING if word in _NOT else ())}
            if mention and not between and word != "free" and self._word(at + 1) not in _NUMBERS.keys() - _AFTER_NO:
                yield from self._listed(mention, 1)  # "No dog", or "does not show a dog".
                continue
            # "The dog is missing", "a car-free street", or "the dog is not in the picture".
            lead = set(self.tokens[before[0].span[1] : at]) if before and word not in _NO else {word}
            if word in _GONE:
                ends = not set(rest[:1]).intersection(_DETERMINERS)
            else:
                ends = set(rest) <= {*_SHOWN, *_PICTURE, *_DETERMINERS, *_SHOWING}
            if ends and lead <= {*_BEING, "does", "do", "can", "has", "been"}:
                yield from self._listed(before[0], -1) if "are" in lead else before[:1]
            elif word != "free":
                raise _Unparsed

    def _listed(self, mention: Mention, step: int) -> Iterator[Mention]:
        """Yield a mention, and those that are listed after it, or with a step of -1 before it."""
        yield mention
        for other in self.mentions[self.mentions.index(mention) :: step][1:]:
            earlier, later = (mention, other)[::step]
            link, bare = later.link.split(), self.tokens[later.span[0]] not in (*_DETERMINERS, *_NUMBERS)
            if link == [","] and step > 0 and set(self._rest(later.span[1] - 1)[:1]) - {"or", "nor", *_SHOWN}:
                raise _Unparsed  # In "no cars, people walk by", a new clause has begun.
            if link in (["or"], [",", "or"]) or (link in ([","], ["and"], [",", "and"]) and (bare or step < 0)):
                yield (mention := other)
            elif step > 0 and link[-1:] in (["or"], [","]) and link[0] in ("or", ",") and bare:
                yield (mention := other)  # Things that it does not know are listed between them.
            elif link == ["and"] and self.tokens[earlier.span[0]] in _DETERMINERS and not self._rest(later.span[1] - 1):
                raise _Unparsed  # "Without a dog and a cat" may or may not have the cat.
            else:
                return

    def _counts(self) -> Iterator[tuple[Mention, int]]:
        for at, word in enumerate(self.tokens):
            if word not in _NUMBERS or (word == "one" and self._word(at - 1) in ("this", "that")):
                continue
            (mention, gap), n, earlier = self._next(at), _NUMBERS[word], self.tokens[:at]
            described = all(tag.startswith("JJ") for _, tag in nouns.tagged(" ".join(gap))) if gap else True
            if mention and described and len(gap) <= 2 and (n == 1 or self._may_be_plural(mention)):
                if self._word(at - 1) in _BOUNDS or self._word(at - 1) == "or":
                    raise _Unparsed
                yield mention, n
            elif self._word(at - 1) in (*_BEING, "exactly", "to", "at") and {*earlier} & {"number", "count", "total"}:
                yield from [(m, n) for m in self.mentions if m.span[1] <= at][-1:]  # "The number of dogs is two".
            elif self._is_tally(at):
                yield self.mentions[0], n

    def _is_tally(self, at: int) -> bool:
        """Tell whether a number that stands alone counts the caption's only thing, as in "dogs: two"."""
        first, *others = self.mentions
        if others or not self._may_be_plural(first) or sum(word in _NUMBERS for word in self.tokens) > 1:
            return False
        stated = first.span[1] == at or self._word(at - 1) in (*_BEFORE_A_TALLY, *_BEING, *_SHOWING, *_PICTURE)
        return stated and set(self._rest(at)) <= {*_AFTER_A_TALLY, *_SHOWN, *_PICTURE, *_DETERMINERS}

    def _may_be_plural(self, mention: Mention) -> bool:
        said = self.tokens[mention.span[1] - 1]
        return said != mention.word.split()[-1] or said in ("sheep", "skis", "scissors", "broccoli", "aircraft")

    def _places(self) -> Iterator[tuple[Mention, str, Mention | None]]:
        """Yield each thing that is placed, its side, and the thing that this is measured from, if any."""
        for at, word in enumerate(self.tokens):
            if word not in _SIDES or not self._is_place(at):
                continue
            before, after = self._around(at)
            earlier, later = (
                [m for m in self.mentions[::-1] if m.span[1] <= at],
                [m for m in self.mentions if m.span[1] > at],
            )
            other = self._reference(at)
            # In "a tree on the left and a dog", what is placed is a thing that it does not know.
            own = [word for i, word in enumerate(self.tokens) if self.clauses[i] == self.clauses[at]]
            borrowed = () if not other and {"a", "an"}.intersection(own) else (*earlier, *later)
            subject = next((m for m in (*before, *after, *borrowed) if m != other), None)
            if len(before) > 1 and set(self.tokens[before[0].span[1] : at]).intersection(_IS):
                raise _Unparsed  # In "a man with a cup is on the left", the nearest thing is not the one placed.
            rest = list(dropwhile(_AFTER_A_SIDE.__contains__, self._rest(at)))
            if not other and (self._word(at - 1) == "its" or rest[:1] == ["it"] or rest[:2] == ["of", "it"]):
                other = next((m for m in earlier if m != subject), None)
            # "The top of a hill" and "under a tree" place a thing by something that is not known.
            elsewhere = word in _NEED_AN_OBJECT or (rest[:1] == ["of"] and not set(rest[:4]).intersection(_PICTURE))
            if subject and (other or not elsewhere):
                yield subject, _SIDES[word], other

    def _is_place(self, at: int) -> bool:
        """Tell "on the left" from "food left on a plate", "right next to" and "on top of"."""
        word, last, then = self.tokens[at], self._word(at - 1), self._word(at + 1)
        if word not in _PREDICATES:
            return True
        follows = then in (*_AFTER_A_SIDE, "of", "than")
        faces = any(_FACING.fullmatch(self._word(at - back)) for back in (1, 3)) and any(self._around(at)[0])
        if faces or last in ("his", "her", "their", "my") or then in ("view", "turn"):
            return False
        return (last, word) != ("on", "top") and (last in _BEFORE_A_SIDE or follows)

    def _continues(self, at: int, later: int) -> bool:
        """Tell whether a place's own phrase runs up to a later word."""
        return at < later and set(self.tokens[at + 1 : later]) <= {*_AFTER_A_SIDE, *_PICTURE, "of", "in", "the"}

    def _reference(self, at: int) -> Mention | None:
        """Return the thing that a place is measured from, if the caption names one."""
        mention, gap = self._next(at)
        gap = [word for word in gap if word not in _AFTER_A_SIDE]
        if mention and mention.word != "screen" and gap == ([] if self.tokens[at] in _NEED_AN_OBJECT else ["of"]):
            return mention
        if self._word(at - 1) == "s":  # "On the cat's left".
            return next((m for m in self.mentions if m.span[1] == at - 1), None)
        comparing = (i for i, word in enumerate(self.tokens) if word in _COMPARING)
        # In "on the right is smaller than the dog", it is not the place that is compared.
        compared = (self._next(i) for i in comparing if self.tokens[i] != "than" or self._continues(at, i))
        return next((mention for mention, gap in compared if mention and len(gap) <= 1), None)

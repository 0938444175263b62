"""Garbling the training captions, so that the head learns their facts and not their wordings."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations, pairwise
from random import Random

from cfsdk import Pair
from cfsdk.kit import nouns
from cfsdk_plugins.trainers.groups import is_about_place
from cfsdk_plugins.trainers.renaming import things_in


class WordNoise:
    """Adds, drops and replaces idle words: those that name no thing, and seldom tell a pair's captions apart.

    A caption that makes one claim about one thing means the same in any order, so it may also start in the middle.

    Attributes:
        keywords: The words that name no thing, and do tell captions apart, such as "left", "no" and "two".
        place_words: Those of them that tell places apart.
        idioms: Two words, of which one is such a word, that only the photos' own captions use: "on top".
        vocabulary: Every word that it may give.
    """

    def __init__(
        self, pairs: Sequence[Pair], own: Sequence[str], chance: float, words_of: Callable[[str], list[str]]
    ) -> None:
        """`own` holds the photos' own captions, which widen the choice of words. `words_of` is the model's."""
        self._words_of = words_of
        used, telling, placing = Counter[str](), Counter[str](), set[str]()
        for pair in pairs:
            before, after = set(words_of(pair.before.text)), set(words_of(pair.after.text))
            used.update(before | after)
            telling.update(before ^ after)
            placing.update(before ^ after if is_about_place(pair) else ())
        captions = [caption for pair in pairs for caption in (pair.before, pair.after)]
        names = {name for c in captions for t in things_in(c.claim.terms) for name in (t.name, t.alias or t.name)}
        spoken = {form(w) for name in names for w in nouns.words_for(name) for form in (nouns.singular, nouns.plural)}
        words = [word for text in (*own, *(pair.before.text for pair in pairs)) for word in words_of(text)]
        things = {words_of(name)[-1] for name in spoken}
        self.keywords = sorted({word for word in used if telling[word] > 0.75 * used[word]} - things)
        self.place_words = [word for word in self.keywords if word in placing]
        worded = (caption for caption in captions if all(term.term != "statement" for term in caption.claim.terms))
        placed = {two for caption in worded for two in pairwise(words_of(caption.text))}
        usual = {two for text in own for two in pairwise(words_of(text)) if set(two).intersection(self.place_words)}
        self.idioms = sorted(map(" ".join, usual - placed))
        self.vocabulary = sorted({*words, *used})
        self._idle = set(words) - things - set(self.keywords)
        self._strays, self._chance = [word for word in words if word in self._idle], chance
        self._orderless = {c.text for c in captions if len(c.claim.terms) == len(things_in(c.claim.terms)) == 1}

    def apply(self, rng: Random, text: str) -> list[str]:
        """Return the words that the head is to read for a caption."""
        words, noisy = self._words_of(text), []
        if not (self._chance and self._strays):
            return words
        if text in self._orderless and rng.random() < 0.5:
            cut = rng.randrange(len(words))
            words = words[cut:] + words[:cut]
        chance = rng.uniform(0, 2 * self._chance)
        for word in words:
            if rng.random() < chance:
                noisy.append(rng.choice(self._strays))
            if word not in self._idle or rng.random() >= chance:
                noisy.append(word)
            elif rng.random() < 0.5:
                noisy.append(rng.choice(self._strays))
        return noisy or words


def swapped(text: str, rng: Random) -> str:
    """Exchange two adjectives or numbers of a caption, or else two nouns. Without any, it stays as it is."""
    tokens = nouns.tagged(text)
    words = [word for word, _ in tokens]
    for tags in (("JJ", "CD"), ("NN",)):
        places = [at for at, (_, tag) in enumerate(tokens) if tag.startswith(tags)]
        # "Red and white" is "white and red".
        if twos := [(i, j) for i, j in combinations(places, 2) if j - i > 2 and words[i] != words[j]]:
            i, j = rng.choice(twos)
            words[i], words[j] = words[j], words[i]
            break
    return " ".join(words)

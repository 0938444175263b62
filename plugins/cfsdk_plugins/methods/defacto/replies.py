"""The form of a reply: writing a right one, reading any, and comparing it with a question's answers and evidence."""

import re
from collections import Counter
from collections.abc import Iterable

from cfsdk import Box, Question, Reply
from cfsdk.kit.nouns import NUMBERS
from cfsdk_plugins.methods.defacto.masks import covered

_ABSTAINING = "unknown"
MOST_BOXES = 3
_BOX = r"\[(\d\d?),(\d\d?),(\d\d?),(\d\d?)\]"
_THING = rf"[^\[\].,:]+ {_BOX}"
_FORM = re.compile(rf"Evidence: (none|{_THING}(, {_THING})*)\. Answer: [^\[\]\n]+\.")
_DIGITS = {word: str(n) for word, n in NUMBERS.items()} | {"zero": "0", "none": "0", "gray": "grey"}


def prompt_for(question: Question) -> str:
    """The same for an untuned model, which can answer it without knowing the form."""
    text = question.text.replace("<", "< ")  # Or "<image>" and its like would be read as the chat's own marks.
    return f"{text}\nAnswer briefly, or say {_ABSTAINING} if that cannot be seen."


def usual_answer(question: Question) -> str:
    return Counter(question.answers).most_common(1)[0][0]


def right_reply(question: Question) -> str:
    if question.hidden:
        return f"Evidence: none. Answer: {_ABSTAINING}."
    boxed = sorted(((e.name, e.box) for e in question.evidence if e.box), key=lambda thing: -thing[1].area)
    things = (f"{name} {_written(box)}" for name, box in boxed)
    return f"Evidence: {', '.join(list(things)[:MOST_BOXES])}. Answer: {usual_answer(question)}."


def _written(box: Box) -> str:
    """Round to tenths, and write two digits. A digit is a token, so the first always means the same and says all."""
    x0, y0 = (min(round(10 * edge), 9) for edge in (box.x0, box.y0))
    tenths = x0, y0, max(round(10 * box.x1), x0 + 1), max(round(10 * box.y1), y0 + 1)
    return f"[{','.join(f'{min(max(10 * edge, 0), 99):02}' for edge in tenths)}]"


def plain(answer: str) -> str:
    """Drop case, punctuation and articles, and write numbers as digits, much as VQAv2's scoring does."""
    words = re.findall(r"\d+(?:[.:]\d+)*|[^\W_]+", answer.lower().replace("'", ""))
    bare = " ".join(_DIGITS.get(word, word) for word in words if word not in ("a", "an", "the"))
    return bare or " ".join(words)


def read_reply(text: str) -> Reply:
    """Read a reply. One without "Answer:" is taken as a bare answer."""
    before, _, after = (text := text.strip()).rpartition("Answer:")
    corners = ([int(n) / 100 for n in found] for found in re.findall(_BOX, before))
    boxes = [Box(x0=x0, y0=y0, x1=x1, y1=y1) for x0, y0, x1, y1 in corners]
    sound = tuple(box for box in boxes if box.width > 0 and box.height > 0)
    answer = None if plain(after) == _ABSTAINING else plain(after)
    return Reply(text, answer, sound, bool(_FORM.fullmatch(text)) and len(sound) == len(boxes))


def accuracy(reply: Reply, question: Question) -> float:
    """Return the share of three people, or of all if there are fewer, who gave this answer."""
    agreeing = sum(plain(answer) == reply.answer for answer in question.answers) if reply.answer else 0
    return min(agreeing / min(len(question.answers), 3), 1.0)


def overlap(boxes: Iterable[Box], question: Question) -> float:
    """Return the intersection over the union of some boxes together and the evidence together."""
    chosen, evidence = covered(boxes), covered(entity.box for entity in question.evidence)
    return float((chosen & evidence).sum() / max((chosen | evidence).sum(), 1))

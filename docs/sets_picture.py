"""Draws images/sets.png, the README's picture: a counterfactual set of shapes, with the changed words marked.

Run it as `python docs/sets_picture.py`.
"""

import tempfile
from difflib import SequenceMatcher
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from cfsdk import CounterfactualSet, Photo, Pipeline

KINDS = ["attribute", "count", "negation", "position"]
SIDE, GAP, LINE = 300, 24, 32
FONT, SMALL = ImageFont.load_default(24), ImageFont.load_default(21)
INK, QUIET, MARK = "#1a1a1a", "#6b717b", "#ffe58a"


def choose_set() -> CounterfactualSet:
    """Return the set with the shortest captions among those that have every kind of edit."""
    config = {
        "sets": {"size": len(KINDS) + 1},
        "variators": [{"name": "attribute", "changes": ["binding"]}, *KINDS[1:]],
        "renderer": {"size": SIDE},
    }
    with tempfile.TemporaryDirectory() as folder:
        run = Pipeline(config, limit=24, out=f"{folder}/run", cache=f"{folder}/cache", progress=False).generate()
        whole = [item for item in run.sets() if sorted(member.edit.kind for member in item.members[1:]) == KINDS]
    return min(whole, key=lambda item: max(len(caption.text) for caption in item.captions[: len(item.members)]))


def write(draw: ImageDraw.ImageDraw, left: int, top: int, text: str, twin: str, colour: str) -> int:
    """Write a caption, marking the words that its twin lacks, and return where the next line starts."""
    words, x, y = text.split(), float(left), top
    blocks = SequenceMatcher(a=words, b=twin.split()).get_matching_blocks()
    same = {at for start, _, size in blocks for at in range(start, start + size)}
    for at, word in enumerate(words):
        width = draw.textlength(word, FONT)
        if x + width > left + SIDE:
            x, y = left, y + LINE
        if at not in same:
            draw.rounded_rectangle((x - 3, y, x + width + 3, y + LINE - 3), 4, MARK)
        draw.text((x, y), word, colour, FONT)
        x += width + draw.textlength(" ", FONT) + 2
    return y + LINE


def main() -> None:
    item = choose_set()
    members = [item.members[0], *sorted(item.members[1:], key=lambda member: member.edit.kind)]
    picture = Image.new("RGB", (len(members) * (SIDE + GAP) + GAP, 3 * SIDE), "white")
    draw, top, bottom = ImageDraw.Draw(picture), GAP + LINE, 0
    for column, member in enumerate(members):
        left = GAP + column * (SIDE + GAP)
        draw.text((left, GAP), member.edit.kind if column else "unedited", QUIET, SMALL)
        picture.paste(Photo(member.image).open(), (left, top))
        if member.pairs:
            before, after = member.pairs[0].before.text, member.pairs[0].after.text
            y = write(draw, left, top + SIDE + 10, after, before, INK)
            bottom = max(bottom, write(draw, left, y + 8, f"was: {before}", f"was: {after}", QUIET))
        else:
            caption = item.captions[0].text
            write(draw, left, top + SIDE + 10, caption, caption, INK)
    picture = picture.crop((0, 0, picture.width, bottom + GAP)).quantize(64, Image.Quantize.FASTOCTREE)
    picture.save(Path(__file__).parent / "images" / "sets.png", optimize=True)


if __name__ == "__main__":
    main()

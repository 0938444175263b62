"""Three-valued truth, and the margins within which a viewer could say either."""

from enum import IntEnum

from cfsdk._data.scene import Box

_NEIGHBOURING_COLOURS = {
    frozenset(pair.split("/"))
    for pair in (
        *("red/orange", "red/pink", "red/brown", "orange/yellow", "orange/brown", "orange/pink", "yellow/brown"),
        *("blue/purple", "purple/pink", "grey/white", "grey/black", "brown/black"),
    )
}
_OVERLAP_ALLOWED = 0.2  # Of the narrower box, along the axis in question.
_LEVEL = 0.03  # Centres that are closer than this are level with each other.


class Truth(IntEnum):
    """A claim's value, and a label in a set. The order makes `min` "and", and `max` "or"."""

    FALSE = -1
    UNKNOWN = 0
    TRUE = 1


def same_value(key: str, claimed: str, actual: str | None) -> Truth:
    """Compare a claimed attribute with the known one. Red against orange is too close to call."""
    if claimed == actual:
        return Truth.TRUE
    if actual is None or (key == "colour" and frozenset((claimed, actual)) in _NEIGHBOURING_COLOURS):
        return Truth.UNKNOWN
    return Truth.FALSE


def _span(box: Box, direction: str) -> tuple[float, float]:
    """Return a box's extent on an axis that starts at the named side of the image."""
    start, end = (box.x0, box.x1) if direction.startswith(("left", "right")) else (box.y0, box.y1)
    return (start, end) if direction in ("left", "left of", "top", "above") else (1 - end, 1 - start)


def placed(a: Box, predicate: str, b: Box) -> Truth:
    """Say whether `a` is "left of", "right of", "above" or "below" `b` in the picture."""
    (a0, a1), (b0, b1) = _span(a, predicate), _span(b, predicate)
    if (b0 + b1) / 2 - (a0 + a1) / 2 < _LEVEL:
        return Truth.FALSE
    return Truth.TRUE if a1 - b0 <= _OVERLAP_ALLOWED * min(a1 - a0, b1 - b0) else Truth.UNKNOWN


def on_side(box: Box, side: str) -> Truth:
    """Say whether a box is on the "left", "right", "top" or "bottom" side of the picture."""
    start, end = _span(box, side)
    if (start + end) / 2 >= 0.5:
        return Truth.FALSE
    return Truth.TRUE if (start + end) / 2 <= 0.36 and end <= 0.58 else Truth.UNKNOWN

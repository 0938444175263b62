"""Running a claim on what a detector found, with degrees of truth in place of true and false."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from cfsdk import Absent, Count, Exists, Located, Related, Term, Thing
from cfsdk.kit import colours
from cfsdk_plugins.methods.reasoners.parsing import categories

_EDGE = 0.05  # A place is in doubt within about this share of the picture.
_AXES = {"left": (-1, 0), "right": (1, 0), "top": (0, -1), "bottom": (0, 1)}
_AXES |= {"left of": (-1, 0), "right of": (1, 0), "above": (0, -1), "below": (0, 1)}


@dataclass(frozen=True)
class SoftScene:
    """The things that may be in an image.

    Attributes:
        names: The categories that were looked for.
        confidences: (things, names) How sure it is that each thing is there, and of that category.
        centres: (things, 2) In fractions of the image's width and height, from its top left corner.
        colours: (things, colours.NAMES) How well each colour describes each thing, from 0 to 1.
    """

    names: Sequence[str]
    confidences: NDArray[Any]
    centres: NDArray[Any]
    colours: NDArray[Any]

    def find(self, thing: Thing) -> NDArray[Any]:
        """Return how well a noun phrase fits each thing."""
        columns = [self.names.index(name) for name in categories(thing, self.names)]
        found: NDArray[Any] = self.confidences[:, columns].sum(1).clip(0, 1)
        colour = thing.attributes.get("colour")
        return found * self.colours[:, colours.NAMES.index(colour)] if colour else found

    def truth(self, term: Term) -> float:
        """Return how true a term is, from 0 to 1."""
        match term:
            case Exists():
                return _any(self.find(term.thing))
            case Absent():
                return 1 - _any(self.find(term.thing))
            case Count():
                chances = reduce(np.convolve, ([1 - p, p] for p in self.find(term.thing)), np.ones(1))
                # Detectors miss things, so a number that is off by one is less false than one that is off by two.
                return float(chances @ np.exp(-np.abs(np.arange(len(chances)) - term.n)))
            case Located():
                return _any(self.find(term.thing) * expit((self.centres - 0.5) @ _AXES[term.side] / _EDGE))
            case Related():
                along = self.centres @ _AXES[term.predicate]
                placed = expit((along[:, None] - along) / _EDGE) * (1 - np.eye(len(along)))
                return _any(np.outer(self.find(term.subject), self.find(term.object)) * placed)
        raise NotImplementedError(term.term)


def _any(truths: NDArray[Any]) -> float:
    return float(truths.max(initial=0))

"""Paired scores on sets from photos that the model did not train on."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import cfsdk
from cfsdk import Block, CounterfactualSet, Evaluator, ExistingPath, Outcome, Scorer, UserError, read_sets


class Heldout(Evaluator):
    """Winoground's three scores, by kind of edit. An item is the unedited image, an edited one, and their two captions.

    Text: each image puts its true caption above its false one. Image: each caption puts its true image above its
    false one. Group, which is the main score: both. Where a caption is true of both images, as after an addition,
    only one comparison of each sort is left. An edit that changes no fact gives no item.
    """

    class Options(cfsdk.Options):
        data: ExistingPath | None = None
        """A run folder whose held-out sets to use. By default they are the run's own."""

    options: Options

    @property
    def needs_heldout(self) -> bool:
        return self.options.data is None

    def fingerprint(self) -> str:
        sets = read_sets(self.options.data, "heldout") if self.options.data else ()
        return str([(item.set_id, item.captions, [zlib.crc32(m.image) for m in item.members]) for item in sets])

    def check(self) -> None:
        if self.options.data:
            next(read_sets(self.options.data), None)

    def evaluate(self, score: Scorer, heldout: Iterable[CounterfactualSet]) -> Iterator[Outcome]:
        items, blocks = [], []
        for item in read_sets(self.options.data, "heldout") if self.options.data else heldout:
            for index, member in list(enumerate(item.members))[1:]:
                pair = item.pair_indices(index)[0]
                labels = np.array(item.labels)[np.ix_((0, index), pair)]
                if (labels == -1).any():
                    items.append((f"{item.set_id}/{index}", member.edit.kind, labels))
                    blocks.append(
                        Block((item.members[0].image, member.image), tuple(item.captions[j].text for j in pair))
                    )
        if not items:
            raise UserError(
                "heldout: there are no held-out sets. Raise --limit or sets.heldout; or, with `cfsdk eval`, give a run "
                "folder as --data."
            )
        for (id, kind, labels), scores in zip(items, score(blocks), strict=True):
            text, image = _margins(scores, labels), _margins(scores.T, labels.T)
            measures = {"text": min(text) > 0, "image": min(image) > 0, "group": min(text + image) > 0}
            yield Outcome(id, kind, measures["group"], 0 in text + image, measures, scores.tolist())


def _margins(scores: NDArray[Any], labels: NDArray[Any]) -> list[float]:
    """Return the true score less the false one, for each row that has both."""
    return [float(row @ truth) for row, truth in zip(scores.astype(float), labels, strict=True) if truth.prod() == -1]

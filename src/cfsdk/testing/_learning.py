"""The checks of losses, rewards, models and evaluators."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfsdk._data.claims import Caption, Claim, Statement
from cfsdk._data.edits import UNEDITED, Edit, Pair
from cfsdk._data.photo import Photo
from cfsdk._data.scene import Box, Entity, Question, Scene
from cfsdk._data.sets import CounterfactualSet, Member
from cfsdk._roles.evaluating import Evaluator, Request, Scorer
from cfsdk._roles.learning import Loss, Model, Reply
from cfsdk._roles.scoring import Batch, Block
from cfsdk.testing._bench import Bench, Trial, Untestable, twice
from cfsdk.testing._generation import first
from cfsdk.testing._specimens import Specimens

Slopes = dict[tuple[bytes, str], float]
"""The gradient of a loss with respect to the score of each (image, text) that it asked for."""


def _partly_known(number: int, size: int) -> CounterfactualSet:
    """Make a set of stand-in images, in which no edited member is known to fit another's caption or not."""
    texts = [f"this is the caption of member {i} in set {number}" for i in range(size)]
    captions = [Caption(text=text, claim=Claim.of(Statement(text=text))) for text in texts]
    members = []
    for i in range(size):
        scene = Scene(statements={text: i == j for j, text in enumerate(texts) if i == j or 0 in (i, j)})
        edit = Edit(kind="attribute", operation="replace") if i else UNEDITED
        pairs = (Pair(before=captions[0], after=captions[i]),) if i else ()
        members.append(Member(f"{number}/{i}".encode(), scene, edit, pairs))
    return CounterfactualSet.of(str(number), str(number), "train", members)


def _value(loss: Loss, sets: Sequence[CounterfactualSet], shifted: Sequence[Any] = ()) -> tuple[float, Slopes]:
    """Compute a loss on scores that depend on the image and the text alone, and are 3 higher for some pairs."""
    import torch

    asked: dict[tuple[bytes, str], torch.Tensor] = {}

    def one(*pair: Any) -> torch.Tensor:
        if pair not in asked:
            asked[pair] = torch.tensor(Random(repr(pair)).uniform(-1, 1) + 3 * (pair in shifted), requires_grad=True)
        return asked[pair]

    def score(blocks: Sequence[Block]) -> list[torch.Tensor]:
        return [torch.stack([one(i, t) for i in b.images for t in b.texts]).view(len(b.images), -1) for b in blocks]

    total = loss.compute(Batch(sets, score, torch.zeros((), requires_grad=True))).total
    if total.requires_grad:
        total.backward()
    return total.item(), {pair: 0.0 if s.grad is None else s.grad.item() for pair, s in asked.items()}


def _loss(bench: Bench) -> Trial:
    sets = [_partly_known(number, size) for number, size in enumerate((3, 4, 2))]
    pairs: dict[int, list[tuple[bytes, str]]] = {1: [], 0: [], -1: []}
    for item in sets:
        for member, labels in zip(item.members, item.labels, strict=True):
            for caption, label in zip(item.captions, labels, strict=True):
                pairs[label].append((member.image, caption.text))
    _, shared = twice(bench, [sets, sets[1:]], lambda loss, some: repr(_value(loss, some)))
    yield from shared
    loss = bench.fresh()
    value, slopes = _value(loss, sets)
    true, false = (sum(slopes.get(pair, 0) for pair in pairs[label]) for label in (1, -1))
    if not np.isfinite([value, *slopes.values()]).all():
        yield "gradients", "the loss or its gradient is not finite"
        return
    learns = true <= 0 <= false and true != false
    yield "gradients", None if learns else "a step would not raise true pairs and lower false ones"
    turned = _value(loss, sets[::-1])[0]
    yield "order invariance", None if np.isclose(turned, value, 1e-4) else "it depends on the order of the batch's sets"
    moved = not np.isclose(_value(loss, sets, pairs[0])[0], value, 1e-4) or any(map(slopes.get, pairs[0]))
    yield "unknown labels", "pairs labelled 0 count; leave them out" if moved else None


def _reward(bench: Bench) -> Trial:
    box = Box(x0=0.1, y0=0.2, x1=0.5, y1=0.6)
    seen = Question(id="0", text="What is it?", answers=("bus",), evidence=(Entity(id="0", name="bus", box=box),))
    right = Reply("Evidence: bus [10,20,50,60]. Answer: bus.", "bus", (box,), True)
    abstaining, empty = Reply("Evidence: none. Answer: unknown.", None, (), True), Reply("", "", (), False)
    inputs = [(reply, question) for question in (seen, seen.but(hidden=True)) for reply in (right, abstaining, empty)]
    results, shared = twice(bench, inputs, lambda judge, given: repr(float(judge.reward(*given))))
    yield from shared
    values = np.array([float(value) for _, value in results]).reshape(2, 3)
    yield "finite", None if np.isfinite(values).all() else "a reward is NaN or infinite"
    pays = values[:, 1].sum() > values[0, 0] + values[1, 1]
    yield "abstaining does not pay", "always abstaining earns more than being right" if pays else None


def _model(bench: Bench) -> Trial:
    import torch

    members = [member for item in Specimens(bench).sets[:1] for member in item.members]
    images, texts = tuple(m.image for m in members[:2]), ("a bus", "a red bus to the left of a blue car")

    def scores(model: Model, block: Block) -> Any:
        with torch.no_grad():
            return model.score([block]).blocks[0].float().cpu().tolist()

    ((_, together),), (determinism, _) = twice(bench, [Block(images, texts)], scores)
    yield determinism
    alone = scores(bench.fresh(), Block(images[:1], texts[:1]))[0][0]
    same = np.isclose(alone, together[0][0], 1e-3, 1e-4)
    yield "batch invariance", None if same else "a pair scores differently alone and in a batch"
    yield "looks at the image", "two images get the same scores" if together[0] == together[1] else None


class _Constant(Scorer):
    def __call__(self, requests: Sequence[Request], whole: bool = False) -> list[NDArray[np.float32]]:
        return [np.ones((len(photos), len(texts)), np.float32) for photos, texts in requests]

    def embed_images(self, photos: Sequence[Photo]) -> NDArray[np.float32]:
        return np.full((len(photos), 4), 0.5, np.float32)

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return np.full((len(texts), 4), 0.5, np.float32)

    def generate(self, photos: Sequence[Photo], prompts: Sequence[str]) -> list[str]:
        return [""] * len(photos)


def _evaluator(bench: Bench) -> Trial:
    def evaluate(evaluator: Evaluator, heldout: list[CounterfactualSet]) -> list[tuple[str, str, bool, Any]]:
        found = evaluator.evaluate(_Constant(), iter(heldout))
        return [(o.split, o.id, bool(o.correct), (o.true, o.false)) for o in found if not o.missing]

    ((_, outcomes),), shared = twice(bench, [[replace(s, split="heldout") for s in Specimens(bench).sets]], evaluate)
    if not outcomes:
        raise Untestable("it gave no outcomes. Check its data.")
    yield from shared
    counts = Counter(f"{split}/{id}" for split, id, *_ in outcomes)
    yield "distinct ids", first(f'"{id}" comes {count} times' for id, count in counts.items() if count > 1)
    right = sum(correct for _, _, correct, _ in outcomes)
    fault = f"a model that scores everything alike got {right} of {len(outcomes)} right; count a tie as wrong"
    yield "a constant model gets nothing", fault if right else None


TRIALS = {"loss": _loss, "reward": _reward, "model": _model, "evaluator": _evaluator}

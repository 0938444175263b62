"""The text tower's half of the side code: what each caption that says left or right should write."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from cfsdk import Claim, CounterfactualSet, Located, Model, Related, Scores
from cfsdk_plugins.domain import nouns
from cfsdk_plugins.models.dual_encoder import DualEncoder
from cfsdk_plugins.models.side_code import LEAST_HEADS
from cfsdk_plugins.trainers.options import LoraOptions

LEAST_IMAGES = 200  # With fewer, the other heads cannot learn to make up for the two that are taken.
_TEXT_CODE = 0.5  # Its length, beside an embedding of length 1.
# The images' code is solved for. Left to the loss, it would drift into a memory of the training photos.
_TEXT_WEIGHT, _IMAGE_WEIGHT = 20.0, 200.0
_SIGNS = {"left": 1, "left of": 1, "right": -1, "right of": -1}


def leanings(claim: Claim) -> list[tuple[str, int]]:
    """Return the kinds that a claim puts to the left (1) and to the right (-1)."""
    found = []
    for term in claim.terms:
        if isinstance(term, Located) and term.side in _SIGNS:
            found.append((term.thing.name, _SIGNS[term.side]))
        elif isinstance(term, Related) and term.predicate in _SIGNS:
            found += [(term.subject.name, _SIGNS[term.predicate]), (term.object.name, -_SIGNS[term.predicate])]
    return found


def unsuited_model(model: Model, options: LoraOptions) -> str | None:
    """Say why a model cannot take the code, if it cannot."""
    if not (isinstance(model, DualEncoder) and model.takes_side_code):
        return f"it needs a SigLIP of transformers with at least {LEAST_HEADS} heads"
    return None if options.towers == "both" else "it needs both towers to adapt"


def unsuited_sets(sets: Sequence[CounterfactualSet]) -> str | None:
    """Say why these sets cannot teach the code, if they cannot."""
    if not any(leanings(caption.claim) for item in sets for caption in item.captions):
        return "no caption says left or right"
    boxed = {m.image: m.scene for item in sets for m in item.members if any(e.box for e in m.scene.entities)}
    if len(boxed) < LEAST_IMAGES:
        return f"it needs {LEAST_IMAGES} images with boxes, and there are {len(boxed)}"
    if len({entity.name for scene in boxed.values() for entity in scene.entities}) < 2:
        return "it needs two kinds of thing"
    return None


class Sides:
    """Writes the code into the model's pooling head, and knows where captions should then lie.

    Attributes:
        targets: The embedding that each caption of left or right should get.
    """

    def __init__(self, model: DualEncoder, sets: Sequence[CounterfactualSet], untuned: Mapping[str, Tensor]) -> None:
        scenes = {member.image: member.scene for item in sets for member in item.members}
        said = {c.text: found for item in sets for c in item.captions if (found := leanings(c.claim))}
        names = sorted({e.name for s in scenes.values() for e in s.entities} | {n for f in said.values() for n, _ in f})
        phrases = [nouns.with_article(nouns.singular(name)) for name in names]
        named = (model.encode_texts(phrases) + model.encode_texts([f"a photo of {p}" for p in phrases])) / 2
        texts = torch.stack(list(untuned.values())).to(named.device)
        code = model.add_side_code(scenes, dict(zip(names, named, strict=True)), texts)
        self._basis = code.basis
        # Twins differ in the code alone. Any other difference between them would only add noise.
        pairs = [(pair.before.text, pair.after.text) for item in sets for m in item.members for pair in m.pairs]
        twin = dict(pairs) | {after: before for before, after in pairs}
        self.targets: dict[str, Tensor] = {}
        for text, found in said.items():
            other = twin.get(text, text)
            rest = (untuned[text] + untuned[other if other in said else text]).to(named.device)
            lean = normalize(torch.stack([sign * code.things[name] for name, sign in found]).sum(0), dim=0)
            self.targets[text] = normalize(normalize(rest, dim=0) + _TEXT_CODE * code.basis @ lean, dim=0).cpu()

    def error(self, scores: Scores, targets: Mapping[bytes | str, Tensor]) -> Tensor:
        """Return how far the codes of a step's captions of left and right, and of its images, are from their own."""
        rows = [row for row, text in enumerate(scores.texts) if text in self.targets]
        text = self._distance(scores.text_features[rows], [targets[scores.texts[row]] for row in rows])
        image = self._distance(scores.image_features, [targets[image] for image in scores.images])
        return _TEXT_WEIGHT * text + _IMAGE_WEIGHT * image

    def _distance(self, features: Tensor, targets: list[Tensor]) -> Tensor:
        if not targets:
            return features.new_zeros(())
        return ((features - torch.stack(targets).to(features.device)) @ self._basis).square().sum(-1).mean()

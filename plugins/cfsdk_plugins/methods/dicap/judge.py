"""The filter `class-judge`."""

from functools import cached_property
from pathlib import Path

from cfsdk import Block, CounterfactualSet, Filter, Verdict
from cfsdk_plugins.methods.dicap.variator import class_caption


class ClassJudge(Filter):
    """Keeps an image that was edited toward a class if the run's untuned model picks that among the seen classes.

    Guidance can fool its own classifier and no other. The model is independent unless `renderer.classifier` is `model`.
    """

    needs_model = True

    @cached_property
    def _captions(self) -> dict[str, str]:
        scenes = (sample.scene for sample in self.context.samples())
        return {scene.entities[0].name: caption for scene in scenes if (caption := class_caption(scene))}

    def fingerprint(self) -> str:
        return repr(self._captions)

    def judge(self, item: CounterfactualSet, prepared: Path) -> list[Verdict]:
        return [
            self._verdict(member.image, member.scene.entities[0].name) if member.edit.kind == "class" else Verdict(True)
            for member in item.members
        ]

    def _verdict(self, image: bytes, target: str) -> Verdict:
        import torch

        names, model = list(self._captions), self.context.model
        with torch.no_grad():
            (scores,) = model.score([Block((image,), tuple(self._captions.values()))]).blocks[0]
        seen, belief = names[int(scores.argmax())], (model.scale * scores).softmax(0)[names.index(target)].item()
        return Verdict(seen == target, belief, f"class not confirmed: the model sees {seen}, and not {target}")

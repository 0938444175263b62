"""Score models on the groups of `axes`, with every caption in a wording from wordings.yaml. Colour is left out.

Usage: python benchmarks/new_wordings.py COCO_ROOT SPLIT MODEL...

A model is whatever `cfsdk.load` takes. The lines give text / image / group scores.
"""

import sys
from pathlib import Path
from statistics import fmean

import yaml

import cfsdk
from cfsdk._evaluate.scorer import ModelScorer
from cfsdk_plugins.evaluators import groups
from cfsdk_plugins.evaluators.group_wording import FORMS, Forms


def main(data: str, split: str, *models: str) -> None:
    written = yaml.safe_load(Path(__file__).with_name("wordings.yaml").read_bytes())
    FORMS.update({form: Forms(tuple(templates), tuple(templates)) for form, templates in written.items()})
    axes = cfsdk.create("evaluator", {"name": "axes", "data": data, "split": split, "per_photo": 1})
    items = [item for item in axes.items if isinstance(item, groups.Group) and item.split != "group-colour"]
    captions = {caption for item in items for caption in item.true}
    for name in models:
        model = cfsdk.load(name, progress=False).model
        outcomes = list(groups.answer(ModelScorer(model, "score", model.context.progress), items))
        print(f"{name}: {sum(map(model.falls_back, captions))} of {len(captions)} captions fall back")
        for axis in sorted({outcome.split for outcome in outcomes}):
            some = [outcome.measures for outcome in outcomes if outcome.split == axis]
            scores = (f"{100 * fmean(measures[key] for measures in some):.0f}" for key in ("text", "image", "group"))
            print(f"  {axis}, n = {len(some)}: {' / '.join(scores)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

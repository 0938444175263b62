"""The model `symbolic`."""

from math import exp

import numpy as np
import pytest
from PIL import Image

import cfsdk
from cfsdk import Pipeline, UserError
from cfsdk.kit import Detector, colours, nouns
from cfsdk_plugins.methods.reasoners.execution import SoftScene
from cfsdk_plugins.methods.reasoners.parsing import parse
from cfsdk_tests.support import judges
from cfsdk_tests.support.scenes import flat, png

IMAGES = flat("red"), flat("blue")


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    return judges.tiny_detr(tmp_path_factory.mktemp("detr"))


@pytest.fixture
def options(siglip, detr):
    return {"checkpoint": siglip, "detector": {"checkpoint": detr, "size": 64}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a dog", 0.9),
        ("no dog", 0.1),
        ("no bus", 1),
        ("an animal at the bottom", 0.8),
        ("a dog on the left", 0.9),
        ("a dog on the right", 0.5),
        ("a cat on the left", 0.4),  # It stands on the middle line.
        ("a dog above a cat", 0.9 * 0.8),
        ("a cat above a dog", 0),
        ("a dog left of a dog", 0.9 * 0.5),
        ("a red dog", 0.5),
        ("two dogs", 0.45 + 0.5 * exp(-1) + 0.05 * exp(-2)),
    ],
)
def test_a_term_is_as_true_as_the_detections_are_sure(text, expected):
    painted = np.zeros((3, len(colours.NAMES)))
    painted[1, colours.NAMES.index("red")] = 1
    confidences, centres = np.array([[0.9, 0, 0], [0.5, 0, 0], [0, 0.8, 0]]), np.array([[0, 0], [1, 0], [0.5, 1]])
    scene = SoftScene(["dog", "cat", "bus"], confidences, centres, painted)
    (term,) = parse(text, frozenset(scene.names)).terms
    assert scene.truth(term) == pytest.approx(expected, abs=1e-3)


@pytest.fixture
def sees_a_dog(monkeypatch):
    """A detector that finds one dog, twice over, on the side of the picture that is red."""

    def outputs(detector, images):
        found = np.zeros((1, 3, 4 + len(nouns.COCO_NAMES) + 1), np.float32)
        if (red := np.asarray(images[0])[0, [0, -1], 2] == 0).any():
            found[0, :2, :4] = 0.25 if red[0] else 0.75, 0.5, 0.4, 0.4
            found[0, :2, 4 + nouns.COCO_NAMES.index("dog")] = 0.999
        return found

    monkeypatch.setattr(Detector, "outputs", outputs)
    left = Image.new("RGB", (32, 32), "blue")
    left.paste("red", (0, 0, 16, 32))
    return png(left), png(left.transpose(Image.Transpose.FLIP_LEFT_RIGHT)), flat("blue")


def test_a_claims_truth_is_added_to_the_base_score_and_the_rest_fall_back(options, sees_a_dog, capsys):
    texts = "a dog on the left", "no dog", "one dog", "a red dog", "a blue dog", "a sunset"
    model = cfsdk.load("symbolic", options=options)
    added = model.score(sees_a_dog, texts) - cfsdk.load(options["checkpoint"]).score(sees_a_dog, texts)
    truths = [[1, 0, 1, 1, 0, 0.5], [0, 0, 1, 1, 0, 0.5], [0, 1, exp(-1), 0, 0, 0.5]]
    assert np.allclose(added / 0.5 + 0.5, truths, atol=0.02)
    assert "1 texts, such as 'a sunset', are not understood" in capsys.readouterr().err
    assert model.search("a dog on the right", sees_a_dog, top=1)[0]["index"] == 1
    assert model.model.trace(sees_a_dog[0], "a dog on the left but no cat").splitlines() == [
        "located(dog, left) = 0.99",
        "  dog: 1.00 at (0.25, 0.50)",
        "absent(cat) = 1.00",
        "  cat: none found",
        "all together = 0.99",
    ]


def test_a_run_trains_nothing_counts_its_fallbacks_and_exports(coco, options, monkeypatch, capsys):
    from cfsdk_plugins.methods.reasoners import symbolic

    monkeypatch.setattr(symbolic, "parse", lambda text, names: None if "left" in text else parse(text, names))
    config = {"model": options | {"weight": 2}, "evaluators": [{"name": "axes", "data": "shapes", "limit": 2}]}
    run = Pipeline(config, preset="symbolic", data=coco, overrides={"data.limit": 6}, out="run").run()
    before, after = (run.metrics[when]["axes"] for when in ("before", "after"))
    assert after["score"] == before["score"]
    assert f"{after['cfsdk_fallbacks']} captions were not understood" in (run.path / "report.html").read_text()
    assert f"axes after: {after['cfsdk_fallbacks']} of " in capsys.readouterr().err
    run.export("out")
    base, *alike = (cfsdk.load(model).score(IMAGES, "no dog") for model in (options["checkpoint"], "run", "out"))
    assert np.allclose(*alike, atol=1e-5)
    assert np.abs(alike[0] - base).min() > 0.5


@pytest.mark.parametrize(
    ("overrides", "cure"),
    [({"trainer": "lora"}, "Set the trainer to `none`"), ({"model": "transformers"}, "Set the model to `symbolic`")],
)
def test_the_model_and_its_trainer_need_each_other(coco, options, overrides, cure):
    overrides = overrides | {"model.checkpoint": options["checkpoint"]}
    with pytest.raises(UserError, match=cure):
        Pipeline({"model": options}, preset="symbolic", data=coco, overrides=overrides).plan()

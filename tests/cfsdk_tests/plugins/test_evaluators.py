import json
import shutil

import numpy as np
import pytest

from cfsdk import Pipeline, UserError
from cfsdk._engine.evaluation import summarise
from cfsdk_plugins.evaluators.heldout import Heldout
from cfsdk_plugins.evaluators.sugarcrepe import SugarCrepe
from cfsdk_tests.support.scenes import flat, pets


def scorer(score):
    return lambda blocks: [np.array([[score(i, t) for t in b.texts] for i in b.images], np.float32) for b in blocks]


def heldout(score):
    return summarise(list(Heldout().evaluate(scorer(score), [pets()])))


def test_heldout_by_hand():
    # Rows are the images of a dog, a dog and a cat, and a cat.
    table = {
        b"0": {"dog": 5, "dog and cat": 1, "cat": 4},
        b"1": {"dog": 9, "dog and cat": 2},
        b"2": {"dog": 2, "cat": 3},
    }
    result = heldout(lambda image, text: table[image][text])
    measures = {kind: [part[name] for name in ("text", "image", "group")] for kind, part in result["splits"].items()}
    # "cat" prefers the dog's image, 4 to 3. That image 1 prefers "dog" is no fault, as both captions are true of it.
    assert measures == {"add": [100, 100, 100], "attribute": [100, 0, 0]}
    assert (result["score"], result["n"], result["ties"]) == (50, 2, 0)


def test_a_constant_or_blind_model_gets_nothing():
    constant = heldout(lambda image, text: 0.3)
    assert (constant["score"], constant["text"], constant["ties"]) == (0, 0, 2)
    assert heldout(lambda image, text: -len(text))["score"] == 0


def test_holding_nothing_out_is_refused_before_any_work(small, tmp_path):
    with pytest.raises(UserError, match="no source image is held out"):
        small(sets={"heldout": 0}).run()
    assert not (tmp_path / "run").exists()


@pytest.fixture
def sugarcrepe(tmp_path):
    (tmp_path / "sugar/val2017").mkdir(parents=True)
    (tmp_path / "sugar/val2017/a.jpg").write_bytes(flat("red"))
    splits = {"swap_obj": {"0": ("long one", "short"), "7": ("same", "size")}, "add_att": {"3": ("a", "a red")}}
    for split, items in splits.items():
        records = {key: {"filename": "a.jpg", "caption": t, "negative_caption": f} for key, (t, f) in items.items()}
        (tmp_path / f"sugar/{split}.json").write_text(json.dumps(records))
    return tmp_path / "sugar"


def test_sugarcrepe_by_hand_with_a_tie_as_wrong(sugarcrepe):
    result = summarise(list(SugarCrepe(data=sugarcrepe).evaluate(scorer(lambda image, text: len(text)), ())))
    assert {name: (part["correct"], part["n"]) for name, part in result["splits"].items()} == {
        "add_att": (0, 1),
        "swap_obj": (1, 2),
    }
    assert (result["score"], result["ties"]) == (pytest.approx(100 / 3), 1)


def test_sugarcrepe_names_a_missing_photo_and_a_bad_item(sugarcrepe, tmp_path):
    with pytest.raises(UserError, match=r"3 of 3 items have no photo, such as add_att 3: .*a\.jpg"):
        SugarCrepe(data=sugarcrepe, images=tmp_path).check()
    (sugarcrepe / "add_att.json").write_text('{"3": {"filename": "a.jpg"}}')
    with pytest.raises(UserError, match=r"add_att\.json: item 3 needs"):
        SugarCrepe(data=sugarcrepe).check()


def test_a_model_that_gives_nan_is_refused(sugarcrepe, siglip, tmp_path):
    from safetensors.torch import load_file, save_file

    file = shutil.copytree(siglip, tmp_path / "broken") / "model.safetensors"
    weights = {name: weight.clone() for name, weight in load_file(file).items()}
    weights["text_model.head.bias"][0] = float("nan")
    save_file(weights, file)
    with pytest.raises(UserError, match="NaN or infinite"):
        Pipeline.benchmark(file.parent, SugarCrepe(data=sugarcrepe), progress=False)


def test_sugarcrepe_reads_its_real_files(real_data):
    evaluator = SugarCrepe(data=real_data / "sugarcrepe", images=real_data / "coco/test")
    evaluator.check()
    result = summarise(list(evaluator.evaluate(scorer(lambda image, text: 0), ())))
    assert (result["n"], len(result["splits"]), result["score"]) == (1110, 7, 0)

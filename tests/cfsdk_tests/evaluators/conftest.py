import pytest

from cfsdk_tests.support.scorers import picture, write


@pytest.fixture
def evaluator(create):
    return lambda name, **options: create("evaluator", name, **options)


@pytest.fixture
def sugarcrepe(tmp_path):
    picture(tmp_path / "sugar/val2017/a.jpg")
    picture(tmp_path / "sugar/val2017/b.jpg", "blue")
    splits = {
        "swap_obj": {"0": ("a.jpg", " dog\n 2", "cat 1"), "7": ("b.jpg", "same 1", "size 1")},
        "add_att": {"3": ("a.jpg", "a 0", "a red 1")},
    }
    for split, items in splits.items():
        records = {key: {"filename": n, "caption": t, "negative_caption": f} for key, (n, t, f) in items.items()}
        write(tmp_path / f"sugar/{split}.json", records)
    return tmp_path / "sugar"

"""Winoground's three scores, for two images and two captions."""

from typing import Any

from numpy.typing import NDArray


def judge_pair(scores: NDArray[Any], labels: NDArray[Any]) -> dict[str, Any]:
    """Return the fields of an outcome, from (images, captions) scores and labels of 1 and -1.

    Text: each image puts its true caption above its false one. Image: each caption puts its true image above its
    false one. Group, which is the main score: both. Where a caption is true of both images, only one comparison of
    each sort is left.
    """
    text, image = _margins(scores, labels), _margins(scores.T, labels.T)
    least = min(text + image)
    return {
        "correct": least > 0,
        "tie": least == 0,
        "measures": {"text": min(text) > 0, "image": min(image) > 0, "group": least > 0},
        "scores": scores.tolist(),
        "chance": 1 / 6 if len(text) == 2 else 1 / 3,
    }


def _margins(scores: NDArray[Any], labels: NDArray[Any]) -> list[float]:
    """Return the true score less the false one, for each row that has both."""
    return [float(row @ truth) for row, truth in zip(scores.astype(float), labels, strict=True) if truth.prod() == -1]

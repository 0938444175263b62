"""What the classification benchmarks share: class folders, prompts and the choice of a class."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

import cfsdk
from cfsdk import ExistingPath, Outcome, Photo, Scorer, UserError
from cfsdk_plugins.evaluators.benchmark import Item

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm")


class ClassOptions(cfsdk.Options):
    data: ExistingPath
    """A folder of class folders, or one with `train` and `test` (or `val`), each of which is such a folder."""
    names: dict[str, str] = Field({})
    """What to call a class in a prompt, by its folder's name. By default underscores become spaces."""
    templates: tuple[str, ...] = Field(("a photo of a {}.",), min_length=1)
    """The prompts, with `{}` for the class. The embeddings of several are averaged."""
    metric: Literal["accuracy", "mean-per-class"] = "accuracy"
    """`mean-per-class` weighs every class equally."""

    @field_validator("templates")
    @classmethod
    def _with_a_place(cls, templates: tuple[str, ...]) -> tuple[str, ...]:
        if not all("{}" in template for template in templates):
            raise ValueError("put {} where the class goes")
        return templates

    def prompts(self, label: str) -> list[str]:
        return [template.replace("{}", self.names.get(label, label.replace("_", " "))) for template in self.templates]

    def check_names(self, labels: Collection[str]) -> None:
        """Refuse a key of `names` that looks mistyped: it fits no class, while some class has no name."""
        unknown, unnamed = sorted(self.names.keys() - labels), sorted(set(labels) - self.names.keys())
        if unknown and unnamed:
            raise UserError(
                f'`names` has "{unknown[0]}", which is no class folder of {self.data}, and lacks "{unnamed[0]}". Use '
                "the folders' names as its keys."
            )

    def cells(self, label: str) -> tuple[str, ...]:
        return (label,) if self.metric == "mean-per-class" else ()

    def part(self, *names: str) -> Path | None:
        """Return the first of these subfolders that holds class folders."""
        return next((self.data / name for name in names if _subfolders(self.data / name)), None)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir() and path.name != "__MACOSX")


def read_classes(folder: Path) -> dict[str, list[Path]]:
    """Return the images under each class folder."""
    classes = {
        sub.name: sorted(file for file in sub.rglob("[!.]*") if file.suffix.lower() in _SUFFIXES)
        for sub in _subfolders(folder)
    }
    if len(classes) < 2:
        raise UserError(f"{folder} does not hold a folder for each of two or more classes. Give the folder that does.")
    if empty := [label for label, files in classes.items() if not files]:
        raise UserError(f"{folder / empty[0]} holds no images. Fill or remove it.")
    return classes


def class_item(path: Path, label: str, split: str, cells: tuple[str, ...], prefix: str = "") -> Item:
    return Item(
        f"{prefix}{label}/{path.as_posix().rpartition(f'/{label}/')[2]}", split, (Photo(path),), (label,), (), cells
    )


def class_vectors(score: Scorer, options: ClassOptions, labels: Sequence[str]) -> NDArray[Any]:
    """Return the mean of each class's prompt embeddings. They are not of unit length."""
    vectors = score.embed_texts([prompt for label in labels for prompt in options.prompts(label)])
    means: NDArray[Any] = vectors.reshape(len(labels), len(options.templates), -1).mean(axis=1)
    return means


def classified(items: Sequence[Item], labels: Sequence[str], scores: NDArray[Any]) -> Iterator[Outcome]:
    """Judge (items, classes) scores. Without the image, the best guess is the commonest class."""
    commonest = Counter(item.true[0] for item in items).most_common(1)[0][0]
    for item, row in zip(items, scores, strict=True):
        own = labels.index(item.true[0])
        rival = int(np.where(np.arange(len(row)) == own, -np.inf, row).argmax())
        yield item.outcome(
            row[own] > row[rival],
            tie=bool(row[own] == row[rival]),
            scores=[float(row[own]), float(row[rival])],
            false=(labels[rival],),
            chance=1 / len(labels),
            blind=float(item.true[0] == commonest),
        )

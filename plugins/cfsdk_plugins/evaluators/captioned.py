"""Reading captioned images for an evaluator: a Karpathy list, or anything that a source reads."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel, Field

from cfsdk import Context, Dropped, ExistingPath, Sample, Source, UserError
from cfsdk_plugins.evaluators.benchmark import BenchmarkOptions
from cfsdk_plugins.evaluators.files import read_json
from cfsdk_plugins.sources import coco_files


class CaptionedOptions(BenchmarkOptions):
    data: ExistingPath
    """A COCO root or annotation file, a Karpathy list such as `coco_karpathy_test.json`, or a table."""
    images: ExistingPath | None = None
    """The folder of images, if they lie apart."""
    split: str | None = None
    """Which split of a COCO root to read. By default it is the test split, or else the validation split."""
    limit: int | None = Field(None, ge=1)
    """Read only the first this many images."""


class _Record(BaseModel):
    image: str
    caption: list[str]


def read_karpathy(file: Path, images: Path | None) -> list[Sample]:
    samples = []
    for record in read_json(file, list[_Record]):
        places = [(images or file.parent) / name for name in (record.image, Path(record.image).name)]
        path = next((place for place in places if place.is_file()), places[0])
        samples.append(Sample(id=record.image, path=path, captions=tuple(record.caption)))
    return samples


def read_samples(options: Any, context: Context, **given: Any) -> list[Sample]:
    """Read the samples that some `CaptionedOptions` name. `given` holds more options for the source."""
    data: Path = options.data
    if data.is_file() and data.suffix.lower() == ".json":
        with data.open("rb") as file:
            if file.read(256).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
                return read_karpathy(data, options.images)[: options.limit]
    given = {"split": options.split or _default_split(data), "images": options.images, **given}
    source = cast(Source, context.create("source", {"path": data, **{k: v for k, v in given.items() if v}}))
    source.check()
    records = list(islice(source.read(), options.limit))
    if broken := [record for record in records if isinstance(record, Dropped)]:
        raise UserError(
            f"{len(broken)} records of {data} cannot be scored, such as {broken[0].id}: {broken[0].reason}."
        )
    samples = cast(list[Sample], records)
    if repeated := [id for id, count in Counter(sample.id for sample in samples).items() if count > 1]:
        raise UserError(f'{data}: the image id "{repeated[0]}" is used more than once. Give each image its own id.')
    return samples


def with_captions(samples: Sequence[Sample], title: str, context: Context) -> list[Sample]:
    """Return the photos that have a caption, and say how many have none."""
    if bare := [sample.id for sample in samples if not sample.captions]:
        context.progress.note(f"warning: {title}: {len(bare)} images, such as {bare[0]}, are left out: no caption")
    return [sample for sample in samples if sample.path and sample.captions]


def _default_split(data: Path) -> str | None:
    known = coco_files.splits_in(data / "annotations") or coco_files.splits_in(data) if data.is_dir() else []
    preferred = [split for start in ("test", "val") for split in reversed(known) if split.startswith(start)]
    return next(iter(preferred or (known if len(known) == 1 else ())), None)

"""SugarCrepe (Hsieh et al., 2023), from its own JSON files."""

import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cfsdk
from cfsdk import Block, CounterfactualSet, Evaluator, ExistingPath, Outcome, Scorer, UserError, open_image

_SPLITS = ("add_att", "add_obj", "replace_att", "replace_obj", "replace_rel", "swap_att", "swap_obj")
_FIELDS = ("filename", "caption", "negative_caption")


@dataclass(frozen=True, order=True)
class _Item:
    image: Path
    split: str
    key: str
    texts: tuple[str, str]


class SugarCrepe(Evaluator):
    """Each photo must score its caption strictly above a hard negative. The main score pools all items."""

    class Options(cfsdk.Options):
        data: ExistingPath
        """The folder with `add_att.json` and the other splits, or one of those files."""
        images: ExistingPath | None = None
        """The folder of COCO's val2017 photos. By default it is `val2017` in or beside the data folder."""

    options: Options

    @cached_property
    def _items(self) -> list[_Item]:
        data = self.options.data
        folder = data.parent if data.is_file() else data / "data" if (data / "data").is_dir() else data
        files = [data] if data.is_file() else [f for split in _SPLITS if (f := folder / f"{split}.json").is_file()]
        if not files:
            raise UserError(f"{data} has none of SugarCrepe's files, such as swap_obj.json. Give their folder.")
        near = [place for place in (folder / "val2017", folder.parent / "val2017") if place.is_dir()]
        if not (images := self.options.images or next(iter(near), None)):
            raise UserError(
                f"there is no val2017 folder near {data}. Name the photos' folder with `images` (--images)."
            )
        return sorted(item for file in files for item in _read(file, images))

    def check(self) -> None:
        if missing := [item for item in self._items if not item.image.is_file()]:
            first = missing[0]
            raise UserError(
                f"{len(missing)} of {len(self._items)} items have no photo, such as {first.split} {first.key}: "
                f"{first.image}. Point `images` (--images) to COCO's val2017."
            )

    def fingerprint(self) -> str:
        return repr([(item, item.image.stat().st_size) for item in self._items])

    def evaluate(self, score: Scorer, heldout: Iterable[CounterfactualSet]) -> Iterator[Outcome]:
        photos = {path: _photo(path) for path in dict.fromkeys(item.image for item in self._items)}
        blocks = [Block((photos[item.image],), item.texts, whole=False) for item in self._items]
        for item, scores in zip(self._items, score(blocks), strict=True):
            true, false = scores[0].tolist()
            yield Outcome(f"{item.split}/{item.key}", item.split, true > false, true == false, scores=[true, false])


def _read(file: Path, images: Path) -> Iterator[_Item]:
    try:
        records = json.loads(file.read_bytes())
    except ValueError as error:
        raise UserError(f"{file} is not valid JSON in UTF-8 ({error}). Download it again.") from None
    if not isinstance(records, dict) or not records:
        raise UserError(f"{file} is not in SugarCrepe's format, which maps each id to an item. Download it again.")
    for key, record in records.items():
        if not isinstance(record, dict) or not all(isinstance(record.get(field), str) for field in _FIELDS):
            raise UserError(f"{file}: item {key} needs the texts {', '.join(_FIELDS)}. Download the file again.")
        yield _Item(images / record["filename"], file.stem, key, (record["caption"], record["negative_caption"]))


def _photo(path: Path) -> bytes:
    encoded = path.read_bytes()
    try:
        open_image(io.BytesIO(encoded))
    except (OSError, ValueError, SyntaxError):
        raise UserError(f"sugarcrepe: {path} is not a readable image. Download it again.") from None
    return encoded

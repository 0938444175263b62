"""Tables of image files and their captions."""

import math
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from cfsdk import Dropped, ExistingPath, Sample, Source, SourceOptions, UserError
from cfsdk_plugins.sources.table_files import SUFFIXES, plain, read_rows

_IMAGE = ("image", "filepath", "file_name", "filename", "file_path", "image_path", "image_file", "path", "file")
_CAPTION = ("caption", "captions", "title", "text", "description")


class Table(Source):
    """Reads CSV, TSV, JSON Lines or Parquet. Rows that name one image become one sample with several captions."""

    class Options(SourceOptions):
        path: ExistingPath
        """The table, or a folder with a `metadata.jsonl` or `metadata.csv`."""
        images: ExistingPath | None = None
        """The folder that relative file names start from. By default it is the table's."""
        image_column: str | None = None
        """By default the first of `image`, `filepath`, `file_name` and the like."""
        caption_column: str | None = None
        """By default the first of `caption`, `captions`, `title`, `text` and `description`."""
        group: str | None = None
        """A column whose equal values stay on one side of the train and held-out split, such as a product's id."""

    options: Options

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return _table_at(path) is not None

    def read(self) -> Iterator[Sample | Dropped]:
        options = self.options
        if (file := _table_at(options.path)) is None:
            raise UserError(f"{options.path} is not a table. Give a file that ends in {', '.join(SUFFIXES)}.")
        images = (plain(options.image_column),) if options.image_column else _IMAGE
        rows = list(read_rows(file, images, self.context.progress.note))
        if not rows:
            raise UserError(f"{file} has no rows. Add one for each image.")
        columns = dict.fromkeys(name for _, cells in rows for name in cells)
        image = _column(file, columns, images, "image_column")
        wanted = [plain(options.caption_column)] if options.caption_column else _CAPTION
        caption = _column(file, columns, wanted, "caption_column")
        group = _column(file, columns, [plain(options.group)], "group") if options.group else ""
        found: dict[str, Sample | Dropped] = {}
        for where, cells in rows:
            name, given = cells.get(image), cells.get(caption) or []
            captions = given if isinstance(given, list) else [given]
            if not (isinstance(name, str) and name.strip() and all(isinstance(text, str) for text in captions)):
                reason = f'bad record: {file}, {where}: "{image}" or "{caption}" is not text; mend or remove it'
                found[where] = Dropped(id=where, reason=reason)
                continue
            name = Path(name.strip().replace("\\", "/")).as_posix()
            sample = Sample(
                id=name,
                path=(options.images or file.parent) / name,
                captions=tuple(" ".join(text.split()) for text in captions if text.strip()),
                licence=_text(cells.get("licence") or cells.get("license")),
                group=_text(cells.get(group)) or None if group else None,
            )
            if isinstance(earlier := found.get(name), Sample):
                if earlier.group != sample.group:
                    raise UserError(f'{file}, {where}: {name} has another "{group}" in an earlier row. Give it one.')
                sample = earlier.but(captions=earlier.captions + sample.captions)
            found[name] = sample
        yield from found.values()


def _table_at(path: Path) -> Path | None:
    files = [path / f"metadata{suffix}" for suffix in SUFFIXES] if path.is_dir() else [path]
    return next((file for file in files if file.is_file() and file.suffix.lower() in SUFFIXES), None)


def _column(file: Path, columns: Collection[str], wanted: Sequence[str], option: str) -> str:
    for name in wanted:
        if name in columns:
            return name
    raise UserError(f'{file} has no column "{wanted[0]}". Set `{option}` to one of {", ".join(columns)}.')


def _text(value: Any) -> str:
    """Spell a cell one way. pandas writes a column of whole numbers with a gap in it as 7.0 and NaN."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    whole = isinstance(value, float) and value.is_integer()
    return unicodedata.normalize("NFC", str(int(value) if whole else value).strip())

"""A stage's results in the shared cache: a Parquet file for each shard, which also records its drops and usage."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from cfsdk._data.sample import Dropped
from cfsdk._files import atomic_path

M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Stage:
    """One stage of generation. Its key chains its input's key with those of its plugins."""

    name: str
    key: str
    cache: Path

    @property
    def folder(self) -> Path:
        return self.cache / "stages" / f"{self.name.partition(':')[0]}-{self.key}"

    def file(self, shard: int) -> Path:
        return self.folder / f"{shard:05d}.parquet"

    def has(self, shard: int) -> bool:
        """Say whether a shard is stored whole. A truncated one is simply made again."""
        try:
            pq.read_metadata(self.file(shard))
        except (OSError, pa.ArrowException):
            return False
        return True

    def write(self, shard: int, table: pa.Table, drops: Sequence[Dropped], usage: Mapping[str, int]) -> None:
        """Store a shard. Its drops and usage go into the same file, so that one rename commits them all."""
        metadata = {**(table.schema.metadata or {}), "cfsdk.dropped": json.dumps([d.model_dump() for d in drops])}
        if usage:
            metadata["cfsdk.usage"] = json.dumps(usage, sort_keys=True)
        with atomic_path(self.file(shard)) as draft:
            pq.write_table(table.replace_schema_metadata(metadata), draft, compression="zstd")

    def rows(self, shard: int) -> int:
        return int(pq.read_metadata(self.file(shard)).num_rows)

    def drops(self, shard: int) -> list[Dropped]:
        return [Dropped(**drop) for drop in json.loads(pq.read_schema(self.file(shard)).metadata[b"cfsdk.dropped"])]

    def usage(self, shard: int) -> dict[str, int]:
        return dict(json.loads(pq.read_schema(self.file(shard)).metadata.get(b"cfsdk.usage", "{}")))

    def records(self, shard: int, model: type[M]) -> list[M]:
        return [model.model_validate_json(text) for text in pq.read_table(self.file(shard))["json"].to_pylist()]


def records_table(records: Iterable[BaseModel]) -> pa.Table:
    return pa.table({"json": pa.array([record.model_dump_json() for record in records], pa.string())})

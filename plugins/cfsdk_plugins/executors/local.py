"""The in-process executor."""

from collections.abc import Callable, Iterator, Sequence

from cfsdk import Executor


class Local(Executor):
    """Runs shards one by one in this process."""

    def execute(self, process: Callable[[int], None], shards: Sequence[int]) -> Iterator[int]:
        for shard in shards:
            process(shard)
            yield shard

"""Running the stages that make sets, shard by shard, and resuming them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from cfsdk._data.sample import Dropped, Sample
from cfsdk._data.sets import CounterfactualSet
from cfsdk._engine import steps
from cfsdk._engine.config import Config
from cfsdk._engine.fingerprint import digest, module_digest
from cfsdk._engine.jobs import Work, do_all
from cfsdk._engine.parquet import read_set_file, sets_table
from cfsdk._engine.reading import Reading
from cfsdk._engine.steps import Parsed, Plan, Report
from cfsdk._engine.store import Stage, records_table
from cfsdk._engine.workshop import Workshop
from cfsdk._files import atomic_path
from cfsdk._progress import Progress
from cfsdk._roles.generation import Executor, Filter, Parser, Renderer, Variator
from cfsdk._roles.plugin import Plugin

SHARD_SIZE = 64


class Generation:
    """The stages from a source to filtered sets: parse, vary, render, and one for each filter."""

    def __init__(self, config: Config, workshop: Workshop, reading: Reading) -> None:
        self._config, self._workshop, self._context = config, workshop, workshop.context
        self._reading = reading
        self._parser: Parser = workshop.build(config.parser)
        self._context.parser = self._parser
        self._variators: list[Variator] = [workshop.build(choice) for choice in config.variators]
        self._renderer: Renderer = workshop.build(config.renderer)
        self._filters: list[Filter] = [workshop.build(choice) for choice in config.filters]
        self._executor: Executor = workshop.build(config.executor)
        self.names = ["parse", "vary", "render", *(f"filter:{choice.name}" for choice in config.filters)]

    def plugins(self, stages: int) -> list[Plugin]:
        """Return the plugins that the first so many stages use."""
        first = [self._reading.source, self._parser, *self._variators, self._renderer, self._executor]
        return [*first, *self._filters[: max(stages - 3, 0)]]

    def _workers(self, stage: int) -> Sequence[Plugin]:
        """Return the plugins whose work a stage is."""
        workers: list[Sequence[Plugin]] = [[self._parser], self._variators, [self._renderer]]
        return workers[stage] if stage < 3 else [self._filters[stage - 3]]

    @property
    def records(self) -> list[Sample | Dropped]:
        return self._reading.records

    @property
    def shards(self) -> range:
        return range(-(-len(self.records) // SHARD_SIZE))

    @cached_property
    def _input_key(self) -> str:
        def stamp(record: Sample | Dropped) -> Any:
            stat = record.path.stat() if isinstance(record, Sample) and record.path and record.path.is_file() else None
            return digest(record.model_dump_json(), stat and (stat.st_size, stat.st_mtime_ns))

        return digest(module_digest(steps.__name__), SHARD_SIZE, [stamp(record) for record in self.records])

    def stages(self, count: int | None = None) -> list[Stage]:
        """Return the first so many stages, or all, with their keys."""
        key, config = self._workshop.key, self._config
        ingredients: list[Callable[[], Any]] = [
            lambda: (key(self._parser), config.sets.heldout, config.seed),
            lambda: (
                key(self._renderer),
                [key(v) for v in self._variators],
                config.sets.model_dump(exclude={"samples"}),
            ),
            lambda: key(self._renderer),
            *(partial(key, judge) for judge in self._filters),
        ]
        stages, chained = [], self._input_key
        for name, ingredient in islice(zip(self.names, ingredients, strict=True), count):
            chained = digest(chained, name, ingredient())
            stages.append(Stage(name, chained, self._context.cache))
        return stages

    def is_stored(self, stage: Stage) -> bool:
        return all(stage.has(shard) for shard in self.shards)

    def drops(self, stages: list[Stage]) -> list[Dropped]:
        unread = [record for record in self.records if isinstance(record, Dropped)]
        return unread + [drop for stage in stages for shard in self.shards for drop in stage.drops(shard)]

    def usage(self, stages: list[Stage]) -> dict[str, dict[str, int]]:
        """Return what was used to make each stored stage, leaving out those that count nothing."""
        return {stage.name: total for stage in stages if (total := _total(map(stage.usage, self.shards)))}

    def estimate(self, stages: list[Stage]) -> dict[str, dict[str, int]]:
        """Return the plugins' guesses of what the missing shards would use, in the shape of `usage`."""
        guesses = {}
        for index, stage in enumerate(stages):
            samples = [sample for shard in self.shards if not stage.has(shard) for sample in self._samples(shard)]
            times = self._config.sets.per_source if index else 1
            if samples and (total := _total(plugin.estimate(samples) for plugin in self._workers(index))):
                guesses[stage.name] = {what: times * amount for what, amount in total.items()}
        return guesses

    def run(self, stages: list[Stage]) -> Iterator[Stage]:
        """Make the missing shards of each stage in turn, and yield each stage once it is stored."""
        hook = self._workshop.registry.hook
        for index, stage in enumerate(stages):
            missing = [shard for shard in self.shards if not stage.has(shard)]
            if missing:
                jobs = self._jobs(stages[: index + 1])
                total = sum(stages[index - 1].rows(s) if index else len(self._samples(s)) for s in missing)
                total *= self._config.sets.per_source if stage.name == "vary" else 1
                with self._context.progress.track(stage.name, total) as advance:
                    table = records_table if index < 2 else sets_table
                    concurrency = max(plugin.concurrency() for plugin in self._workers(index))
                    process = partial(_process, stage, jobs, table, concurrency, advance)
                    for shard in self._executor.execute(process, missing):
                        hook.cfsdk_shard(stage=stage.name, shard=shard)
                for plugin in self.plugins(len(stages)):
                    plugin.unload()
            else:
                self._context.progress.note(f"{stage.name}: reused from the cache")
            hook.cfsdk_stage(stage=stage.name, reused=not missing)
            yield stage

    def _samples(self, shard: int) -> list[Sample]:
        return [r for r in self.records[shard * SHARD_SIZE : (shard + 1) * SHARD_SIZE] if isinstance(r, Sample)]

    def _jobs(self, stages: list[Stage]) -> Callable[[int], Iterator[Work]]:
        """Do the last stage's prepare step, and return the function that lists a shard's jobs."""
        name, config = stages[-1].name, self._config
        if name == "parse":
            return lambda shard: (
                (s.id, _quiet(steps.parse, s, self._parser, config.sets.heldout)) for s in self._samples(shard)
            )
        if name == "vary":
            return partial(self._vary_jobs, stages[0], self._prepare_renderer(stages[0]))
        if name == "render":
            return partial(self._render_jobs, stages[1], self._prepare_renderer(stages[0]))
        judge, source = self._filters[len(stages) - 4], stages[-2]
        sets = (item for shard in self.shards for item in read_set_file(source.file(shard)))
        prepared = _prepared(stages[-1].folder / "prepared", partial(judge.prepare, sets))
        return lambda shard: (
            (item.source_id, partial(steps.sift, item, name.partition(":")[2], judge, prepared))
            for item in read_set_file(source.file(shard))
        )

    def _prepare_renderer(self, parsed: Stage) -> Path:
        """Prepare each split apart, so that nothing from a held-out photo can reach a training set."""
        folder = Stage("prepare", digest(parsed.key, self._workshop.key(self._renderer)), self._context.cache).folder

        def photos(split: str) -> Iterator[Any]:
            with self._context.progress.track(f"prepare {split}", len(self.shards)) as advance:
                for shard in self.shards:
                    yield from ((p.sample, p.scene) for p in parsed.records(shard, Parsed) if p.split == split)
                    advance(1)

        for split in ("train", "heldout"):
            _prepared(folder / split, partial(self._renderer.prepare, photos(split)))
        return folder

    def _vary_jobs(self, parsed: Stage, prepared: Path, shard: int) -> Iterator[Work]:
        options = self._config.sets
        for source in parsed.records(shard, Parsed):
            for set_id in (f"{source.source_id}-{number}" for number in range(options.per_source)):
                task = source.task(f"{self._config.seed}/vary", set_id, prepared)
                yield (
                    source.source_id,
                    _quiet(steps.plan, set_id, source, task, self._renderer, self._variators, options),
                )

    def _render_jobs(self, varied: Stage, prepared: Path, shard: int) -> Iterator[Work]:
        for plan in varied.records(shard, Plan):
            task = plan.source.task(f"{self._config.seed}/render", plan.set_id, prepared)
            yield plan.source.source_id, partial(steps.render, plan, task, self._renderer)


def first_samples(sets: list[CounterfactualSet], wanted: int, progress: Progress) -> list[CounterfactualSet]:
    """Return the first sets that together hold so many members, or all of them with a warning."""
    totals = list(accumulate(len(item.members) for item in sets))
    if totals[-1] < wanted:
        progress.note(
            f"warning: the training sets hold {totals[-1]:,} samples, and sets.samples is {wanted:,}. Raise "
            "data.limit, sets.size or sets.per_source in a new run."
        )
    return sets[: bisect_left(totals, wanted) + 1]


def _quiet(step: Callable[..., Any], *arguments: Any) -> Callable[[Report], Any]:
    """Make a job of a step that has no members to drop."""
    return lambda _: step(*arguments)


def _prepared(folder: Path, fill: Callable[[Path], None]) -> Path:
    if not folder.is_dir():
        with atomic_path(folder) as draft:
            draft.mkdir()
            fill(draft)
    return folder


def _process(
    stage: Stage,
    jobs: Callable[[int], Iterator[Work]],
    table: Callable[..., Any],
    concurrency: int,
    advance: Callable[[int], None],
    shard: int,
) -> None:
    """Process one shard of a stage: the one repeatable operation that executors schedule."""
    finished = do_all(stage.name, jobs(shard), concurrency, advance)
    results = [done.result for done in finished if done.result is not None]
    drops = [Dropped(id=d.source_id, stage=stage.name, reason=reason) for d in finished for reason in d.job.reasons]
    stage.write(shard, table(results), drops, _total(done.job.usage for done in finished))


def _total(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()))

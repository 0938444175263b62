"""The whole job, or one step of it at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from cfsdk._ablation import ablate, compare
from cfsdk._audit.stored import update_audit, update_embedding_probe
from cfsdk._benchmark import benchmark
from cfsdk._data.sample import Dropped
from cfsdk._disk import existing, require_space
from cfsdk._download import download
from cfsdk._engine import ranks
from cfsdk._engine.config import load_config
from cfsdk._engine.drops import commonest, count_drops
from cfsdk._engine.evaluation import Result, run_evaluator
from cfsdk._engine.fingerprint import digest, module_digest
from cfsdk._engine.folder import Busy, RunFolder
from cfsdk._engine.generation import Generation
from cfsdk._engine.items import write_items
from cfsdk._engine.layers import without
from cfsdk._engine.overlap import write_traces
from cfsdk._engine.parquet import read_sets
from cfsdk._engine.reading import Reading
from cfsdk._engine.registry import Registry
from cfsdk._engine.store import Shard
from cfsdk._engine.stored_sets import StoredSets
from cfsdk._engine.tasks import Tasks
from cfsdk._engine.workshop import Workshop
from cfsdk._errors import UserError, suggestion
from cfsdk._export.sets import FORMATS
from cfsdk._files import atomic_path, remove, user_path, write_json, write_jsonl
from cfsdk._report.thumbnails import write_thumbnails
from cfsdk._roles.evaluating import Evaluator
from cfsdk._roles.learning import Adaptation, Loss, Model, Trainer
from cfsdk._run import Run, export_model, load_tuned

_Goal = Literal["sets", "train", "evaluate"]
_TASK_PATIENCE = 60  # Tasks that start together each hold the run folder for a moment.


class Pipeline:
    """Makes counterfactual sets, trains on them, and scores the model before and after.

    Each step first does the earlier ones, and none repeats work that is stored.

    Attributes:
        config: The resolved config, as it is written to `config.yaml`.
        out: The run folder.
    """

    def __init__(
        self,
        config: str | Path | Mapping[str, Any] | None = None,
        *,
        preset: str | None = None,
        out: str | Path | None = None,
        limit: int | None = None,
        overrides: Mapping[str, Any] | Iterable[tuple[str, Any]] = (),
        plugins: Iterable[object] = (),
        cache: str | Path | None = None,
        device: str | None = None,
        progress: bool = True,
        **sections: Any,
    ) -> None:
        """Validate a config. Nothing is read, loaded or written yet.

        Args:
            config: A YAML file or a mapping, laid over the preset.
            preset: By default "cpu" if data is given, and otherwise "quickstart".
            out: The run folder. By default it is under `runs/`, named after the config.
            limit: Read only the first this many source images.
            overrides: Dotted keys and their values, as with `--set`. They are applied last.
            plugins: Modules or objects that implement hooks, besides the installed ones.
            cache: The cache folder that runs share.
            device: A torch device. By default it is CUDA if there is one.
            progress: Whether to show progress on stderr.
            **sections: Any top-level key of a config, such as `data="coco/"` or `loss=MyLoss()`.
        """
        changes = [*sections.items(), *([] if limit is None else [("data.limit", limit)])]
        changes += overrides.items() if isinstance(overrides, Mapping) else overrides
        registry = Registry(plugins)
        self._config = load_config(registry, config, preset, changes)
        self.config: dict[str, Any] = self._config.model_dump(mode="json")
        name = f"{self._config.data.name}-{digest(without(self.config, self._config.incidental))[:8]}"
        self.out = user_path(out or Path("runs") / name)
        self._folder = RunFolder(self.out, self._config.incidental, self._config.at_default)
        self._folder.check(self.config)
        self._tasks = Tasks(self.out)
        shown = progress and not ranks.is_helper()
        self._workshop = workshop = Workshop(registry, self._config.seed, cache, device, shown)
        self._progress = workshop.context.progress
        self._evaluators: dict[str, Evaluator] = {c.name: workshop.build(c) for c in self._config.evaluators}
        self._reading = Reading(self._config, workshop, self._evaluators)
        self._generation = Generation(self._config, workshop, self._reading)

    def plan(self, until: str | None = None, *, train: bool = True) -> dict[str, str]:
        """Check the plugins, the data and the weights, and say for each stage whether it is "stored" or "to do".

        This is `--dry-run`: it downloads no weights, and writes no run folder.
        """
        count = self._stage_count(until)
        self._ready(count, "evaluate" if train else "sets", fetch=False)
        stages = self._generation.stages(count)
        in_run = count == len(self._generation.names) and self._folder.is_done("sets", stages[-1].key)
        surveys = zip(stages, self._generation.survey(stages), strict=True)
        stored = {stage.name: in_run or found.whole for stage, found in surveys}
        if train:
            stored |= {step: in_run and self._folder.is_done(step, self._key(step)) for step in ("train", "evaluate")}
        return {name: "stored" if done else "to do" for name, done in stored.items()}

    def estimate(self, until: str | None = None) -> dict[str, dict[str, int]]:
        """Guess what the stages of generation that are still to do would use, such as an LLM's tokens, by stage."""
        plan = self.plan(until, train=False)
        return self._generation.estimate(self._generation.stages(len(plan))) if "to do" in plan.values() else {}

    def generate(
        self, until: str | None = None, *, shard: tuple[int, int] | None = None, retry_dropped: bool = False
    ) -> Run:
        """Make and store the sets.

        Args:
            until: Stop after the stage "parse", "vary", "render" or "filter".
            shard: `(i, n)`: be task i, from 0, of n that share the run folder and the cache. The last to end stores
                the sets.
            retry_dropped: Try again the records that a passing fault dropped, such as a time-out.
        """
        count = self._stage_count(until)

        def work() -> None:
            if shard is None:
                self._work(count, "sets", retry_dropped)
            elif self._do_task(count, *shard, retry_dropped):
                with suppress(Busy):  # Two tasks may end at once. Then one is enough.
                    self._work(count, "sets")

        return self._shared(work)

    def fetch(self) -> None:
        """Download all weights that the run needs, and do no work."""
        self._ready(self._stage_count(None), "evaluate")
        self._model.unload()

    def train(self) -> Run:
        """Fit the adapter on the training sets."""
        return self._shared(partial(self._work, self._stage_count(None), "train"))

    def evaluate(self) -> dict[str, Any]:
        """Score the untuned and the tuned model, and return the contents of `metrics.json`."""
        return self._shared(partial(self._work, self._stage_count(None), "evaluate")).metrics

    def run(self) -> Run:
        """Do every step, and write the report."""
        self.evaluate()
        return self._shared(lambda: Run(self.out).report())

    def export(self, to: str | Path, format: str | None = None) -> Path:
        """Write the tuned model, or else the sets, into a new or empty folder, as `Run.export` does."""
        if format in FORMATS:
            self.generate()
            self._shared(lambda: Run(self.out).export(to, format))
        else:
            self.train()
            self._shared(lambda: export_model(Run(self.out), self._model, self._workshop, user_path(to), format))
        return user_path(to)

    benchmark = staticmethod(benchmark)
    download = staticmethod(download)
    ablate = classmethod(ablate)
    compare = staticmethod(compare)

    # These import torch, so they are built only for work that needs them.

    @cached_property
    def _trainer(self) -> Trainer:
        trainer: Trainer = self._workshop.build(self._config.trainer)
        return trainer

    @cached_property
    def _model(self) -> Model:
        model: Model = self._workshop.build(self._config.model)
        if adaptation := self._trainer.adaptation():
            model.expect(adaptation)
        return model

    @cached_property
    def _loss(self) -> Loss:
        loss: Loss = self._workshop.build(self._config.loss)
        return loss

    def _stage_count(self, until: str | None) -> int:
        names = self._generation.names
        if until in (None, "filter"):
            return len(names)
        if until not in names:
            known = [*names, "filter"]
            raise UserError(f'no stage is named "{until}".{suggestion(until, known)} They are {", ".join(known)}.')
        return names.index(until) + 1

    def _ready(self, stages: int, goal: _Goal, fetch: bool = True) -> None:
        plugins = self._generation.plugins(stages)
        evaluators = list(self._evaluators.values()) if goal == "evaluate" else []
        if goal != "sets" or any(map(self._workshop.needs_model, plugins)):
            self._workshop.context.model = self._model
        learners = [] if goal == "sets" else [*evaluators, self._loss, self._trainer, self._model]
        self._workshop.ready([*learners, *plugins], fetch=False)
        samples = self._reading.samples
        if samples() and not samples("heldout") and any(evaluator.needs_heldout for evaluator in evaluators):
            raise UserError("no source image is held out, so there is nothing to score. Raise --limit or sets.heldout.")
        self._reading.records  # noqa: B018 - the faults of the data should not wait for a download.
        self._check_space(stages)
        self._workshop.ready([*plugins, *learners], fetch)

    def _check_space(self, count: int) -> None:
        if "sets" in self._folder.manifest["steps"]:
            return
        cache = self._workshop.context.cache
        cached, kept = self._generation.least_space(count)
        together = existing(cache).stat().st_dev == existing(self.out).stat().st_dev
        require_space(cache, cached + kept * together, "making the sets", "CFSDK_CACHE")
        require_space(self.out, kept, "storing the sets", "--out")

    def _do_task(self, count: int, index: int, tasks: int, retry: bool) -> bool:
        """Make one task's share of the shards, and say whether all tasks have now ended."""
        if not 0 <= index < tasks:
            raise UserError(f"--shard {index}/{tasks}: write I/N, with I from 0 to N - 1.")
        self._ready(count, "sets")
        stages, folder = self._generation.stages(count), self._folder
        with folder.lock(f"{index}-of-{tasks}"):
            with folder.claim(self.config, _TASK_PATIENCE):
                if not retry and count == len(self._generation.names) and self._reused("sets", stages[-1].key):
                    return False
                self._tasks.join(stages[-1].key, tasks, self._workshop.context.cache)
            for _ in self._generation.run(stages, self._adaptation, slice(index, None, tasks), retry):
                pass
            self._tasks.finish(stages[-1].key, index, tasks)
        if waiting := self._tasks.unfinished:
            self._progress.note(f"task {index}/{tasks} has ended, and {len(waiting)} have not. The last does the rest.")
        return not waiting

    @property
    def _adaptation(self) -> Adaptation | None:
        return self._trainer.adaptation() if hasattr(self._workshop.context, "model") else None

    def _shared(self, work: Callable[[], object]) -> Run:
        ranks.share(self._workshop.context, work, self._help_to_train)
        return Run(self.out)

    def _work(self, stages: int, goal: _Goal, retry: bool = False) -> None:
        """Check all that the work needs, hold the run folder, make and audit the sets, and go on to the goal."""
        if goal != "sets":
            self._tasks.require_finished()
            if ranks.count() > 1 and not self._trainer.distributed:
                name = self._config.trainer.name
                raise UserError(f"the trainer {name} works in one process. Start cfsdk without `accelerate launch`.")
        self._ready(stages, goal)
        with self._folder.claim(self.config):
            try:
                self._generate(stages, retry)
                if stages == len(self._generation.names):
                    update_audit(self._folder)
                    if hasattr(self._workshop.context, "model"):
                        update_embedding_probe(self._folder, self._model, self._workshop)
                if goal == "train":
                    self._train()
                elif goal == "evaluate":
                    self._evaluate()
            finally:
                if hasattr(self._workshop.context, "model"):
                    self._model.unload()

    @property
    def _stored_sets(self) -> str | None:
        """A hash of the run's sets. Training goes by it, so sets that come out the same keep their adapter."""
        content: str | None = self._folder.manifest["steps"].get("sets", {}).get("content")
        return content

    def _reset(self, step: str) -> None:
        if aside := self._folder.reset(step):
            self._progress.note(f"{step}: the data, code or weights have changed, so the old results are in {aside}")

    def _key(self, step: str) -> str:
        key = self._workshop.key
        learning = [key(plugin) for plugin in (self._model, self._loss, self._trainer)]
        settings = self._config.seed, self._config.sets.samples
        trained = digest(self._stored_sets, module_digest(Loss.__module__), learning, *settings)
        if step == "train":
            return trained
        return digest(trained, module_digest(Result.__module__), [key(e) for e in self._evaluators.values()])

    def _reused(self, step: str, key: str) -> bool:
        if done := self._folder.is_done(step, key):
            self._progress.note(f"{step}: already in {self.out}")
            self._workshop.registry.hook.cfsdk_stage(stage=step, reused=True)
        return done

    def _generate(self, count: int, retry: bool) -> None:
        generation, folder = self._generation, self._folder
        stages = generation.stages(count)
        whole = count == len(generation.names)
        for file in (damaged := [file for file in self.out.glob("sets/*.parquet") if not Shard(file).is_whole]):
            self._progress.note(f"sets: {file} is cut short, so the sets are stored again")
        if whole and not (retry or damaged or self._tasks.begun) and self._reused("sets", stages[-1].key):
            return
        generation.try_a_sample(stages, self._adaptation)
        for index, found in enumerate(generation.run(stages, self._adaptation, retry=retry)):
            if not (filled := {number: shard for number, shard in found.stored.items() if shard.rows}):
                self._give_up(generation.drops(stages[: index + 1]))
            generation.review(stages[: index + 1])
        final = generation.survey(stages)[-1]
        if not final.whole or final != found:
            raise UserError(
                f"the stages in {self._workshop.context.cache} changed while they were used: another run made a shard "
                "again, or one was deleted. Repeat the command."
            )
        drops, usage = generation.drops(stages), generation.usage(stages)
        if whole:
            content = digest([shard.content for shard in filled.values()])
            if content != self._stored_sets:
                self._reset("sets")
            folder.store_sets({number: shard.file for number, shard in filled.items()})
            folder.store_drops(drops)
            write_traces(self.out / "trained_on.parquet", self._reading.trained_on)
            folder.finish("sets", stages[-1].key, content=content, sources=len(generation.records), usage=usage)
            self._note_sets()
        elif "sets" not in folder.manifest["steps"]:
            folder.store_drops(drops)
        if whole or not self._tasks.unfinished:
            self._tasks.close()
        for name, counts in usage.items():
            self._progress.note(f"used in {name}: {', '.join(f'{n:,} {what}' for what, n in sorted(counts.items()))}")
        for example, times in count_drops(drops):
            self._progress.note(f"dropped in {example.stage}: {times} x {example.reason.partition(':')[0]}")

    def _note_sets(self) -> None:
        splits, unchecked = Counter[str](), 0
        for item in read_sets(self.out):
            splits[item.split] += 1
            unchecked += len(item.unchecked)
        self._progress.note(
            f"sets: {splits['train']} to train on and {splits['heldout']} held out, "
            f"from {len(self._generation.records)} source images"
        )
        if unchecked:
            self._progress.note(
                f"warning: {unchecked} generated images are unchecked, so their captions may be false. "
                "List filters that check them, such as detector and vqa."
            )

    def _give_up(self, drops: list[Dropped]) -> None:
        reasons = commonest(drops)
        if "sets" not in self._folder.manifest["steps"]:
            self._folder.store_drops(drops)
            reasons += f"\n{self.out / 'dropped.jsonl'} names them all."
        raise UserError(f"no sets could be made. Check that the data suits the renderer and the variators.{reasons}")

    def _train(self) -> None:
        key, hook = self._key("train"), self._workshop.registry.hook
        if self._reused("train", key):
            return
        sets = self._training_sets()
        self._reset("train")
        history: list[dict[str, float]] = []
        with ranks.summon(key):
            for figures in self._steps(sets, key):
                history.append({"step": len(history) + 1, **figures})
                hook.cfsdk_step(step=len(history), figures=figures)
        with atomic_path(self.out / "adapter") as draft:
            self._model.save_adapter(draft)
        write_jsonl(self.out / "training.jsonl", history)
        adaptation = self._trainer.adaptation()
        self._folder.finish("train", key, adaptation=adaptation and adaptation.model_dump())
        remove(self.out / "checkpoints")
        hook.cfsdk_stage(stage="train", reused=False)

    def _training_sets(self) -> StoredSets:
        sets, wanted = StoredSets(self.out, "train"), self._config.sets.samples
        if not sets:
            raise UserError(
                "every set is held out, so there is none to train on. Raise --limit, or lower sets.heldout."
            )
        if wanted and (held := sets.keep_first(wanted)) < wanted:
            self._progress.note(
                f"warning: the training sets hold {held:,} samples, and sets.samples is {wanted:,}. Raise "
                "data.limit, sets.size or sets.per_source in a new run."
            )
        return sets

    def _steps(self, sets: StoredSets, key: str) -> Iterable[dict[str, float]]:
        # The key names the folder, so a checkpoint from other code or weights is never resumed.
        return self._trainer.train(self._model, sets, self._loss, self.out / "checkpoints" / key)

    def _help_to_train(self, key: str) -> None:
        self._workshop.context.model = self._model
        self._workshop.ready([self._loss, self._trainer, self._model])
        try:
            for _ in self._steps(self._training_sets(), key):
                pass
        finally:
            self._model.unload()

    def _evaluate(self) -> None:
        key = self._key("evaluate")
        if self._folder.is_done("train", self._key("train")) and self._reused("evaluate", key):
            return
        # The untuned model goes first, so that a fault in a benchmark shows before the training is paid for.
        before = self._score("before", {})
        self._train()
        load_tuned(self.out, self._model, self._workshop)
        after = self._score("after", before)
        self._reset("evaluate")
        metrics, overlaps = {}, self._reading.overlaps
        for when, results in {"before": before, "after": after}.items():
            write_items(self.out / "outcomes" / f"{when}.parquet", results)
            metrics[when] = {name: {**r.summary(), "left_out": len(overlaps[name])} for name, r in results.items()}
        write_thumbnails(self.out / "thumbnails.parquet", after, self._config.seed)
        write_json(self.out / "metrics.json", metrics)
        self._folder.finish("evaluate", key)
        self._workshop.registry.hook.cfsdk_stage(stage="evaluate", reused=False)

    def _score(self, when: str, before: Mapping[str, Result]) -> dict[str, Result]:
        heldout = partial(read_sets, self.out, "heldout")
        return {
            name: run_evaluator(f"{name} {when}", evaluator, self._model, heldout, before.get(name))
            for name, evaluator in self._evaluators.items()
        }

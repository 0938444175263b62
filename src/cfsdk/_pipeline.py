"""The whole job, or one step of it at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from cfsdk._ablation import ablate, compare
from cfsdk._audit.stored import update_audit, update_embedding_probe
from cfsdk._benchmark import benchmark
from cfsdk._data.sample import Dropped
from cfsdk._download import download
from cfsdk._engine.config import load_config
from cfsdk._engine.evaluation import Result, run_evaluator
from cfsdk._engine.fingerprint import digest, module_digest
from cfsdk._engine.folder import RunFolder, content_digest, count_drops
from cfsdk._engine.generation import Generation, first_samples
from cfsdk._engine.items import write_items
from cfsdk._engine.layers import without
from cfsdk._engine.overlap import write_traces
from cfsdk._engine.parquet import read_sets
from cfsdk._engine.reading import Reading
from cfsdk._engine.registry import Registry
from cfsdk._engine.workshop import Workshop
from cfsdk._errors import UserError, suggestion
from cfsdk._files import atomic_path, remove, user_path, write_json, write_jsonl
from cfsdk._report.thumbnails import write_thumbnails
from cfsdk._roles.evaluating import Evaluator
from cfsdk._roles.learning import Loss, Model, Trainer
from cfsdk._run import Run, export_model, load_tuned

_Goal = Literal["sets", "train", "evaluate"]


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
        self._folder = RunFolder(self.out, self._config.incidental)
        self._folder.check(self.config)
        self._workshop = workshop = Workshop(registry, self._config.seed, cache, device, progress)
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
        stored = {stage.name: in_run or self._generation.is_stored(stage) for stage in stages}
        if train:
            stored |= {step: in_run and self._folder.is_done(step, self._key(step)) for step in ("train", "evaluate")}
        return {name: "stored" if done else "to do" for name, done in stored.items()}

    def estimate(self, until: str | None = None) -> dict[str, dict[str, int]]:
        """Guess what the stages of generation that are still to do would use, such as an LLM's tokens, by stage."""
        plan = self.plan(until, train=False)
        return self._generation.estimate(self._generation.stages(len(plan))) if "to do" in plan.values() else {}

    def generate(self, until: str | None = None) -> Run:
        """Make and store the sets. With `until` ("parse", "vary", "render" or "filter"), stop after that stage."""
        with self._working(self._stage_count(until), "sets"):
            return Run(self.out)

    def train(self) -> Run:
        """Fit the adapter on the training sets."""
        with self._working(self._stage_count(None), "train"):
            self._train()
            return Run(self.out)

    def evaluate(self) -> dict[str, Any]:
        """Score the untuned and the tuned model, and return the contents of `metrics.json`."""
        with self._working(self._stage_count(None), "evaluate"):
            self._evaluate()
            return Run(self.out).metrics

    def run(self) -> Run:
        """Do every step, and write the report."""
        self.evaluate()
        run = Run(self.out)
        run.report()
        return run

    def export(self, to: str | Path, format: str | None = None) -> Path:
        """Write the tuned model as a plain checkpoint into a new or empty folder."""
        self.train()
        return export_model(self.out, self._model, self._workshop, user_path(to), format)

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
        self._workshop.ready([*plugins, *learners], fetch)

    @contextmanager
    def _working(self, stages: int, goal: _Goal) -> Iterator[None]:
        """Check all that the work needs, hold the run folder, and make and audit the sets."""
        self._ready(stages, goal)
        with self._folder.claim(self.config):
            try:
                self._generate(stages)
                if stages == len(self._generation.names):
                    update_audit(self._folder)
                    if hasattr(self._workshop.context, "model"):
                        update_embedding_probe(self._folder, self._model, self._workshop)
                yield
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

    def _generate(self, count: int) -> None:
        generation, folder = self._generation, self._folder
        stages = generation.stages(count)
        whole = count == len(generation.names)
        if whole and self._reused("sets", stages[-1].key):
            return
        for index, stage in enumerate(generation.run(stages)):
            if not any(map(stage.rows, generation.shards)):
                self._give_up(generation.drops(stages[: index + 1]))
        drops, usage = generation.drops(stages), generation.usage(stages)
        if whole:
            files = [stages[-1].file(shard) for shard in generation.shards if stages[-1].rows(shard)]
            content = content_digest(files)
            if content != self._stored_sets:
                self._reset("sets")
            folder.store_sets(files)
            folder.store_drops(drops)
            write_traces(self.out / "trained_on.parquet", self._reading.trained_on)
            folder.finish("sets", stages[-1].key, content=content, sources=len(generation.records), usage=usage)
            self._note_sets()
        elif "sets" not in folder.manifest["steps"]:
            folder.store_drops(drops)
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
        reasons = "".join(f"\n  {n} like this ({d.stage}, id {d.id}): {d.reason}" for d, n in count_drops(drops)[:4])
        if "sets" not in self._folder.manifest["steps"]:
            self._folder.store_drops(drops)
            reasons += f"\n{self.out / 'dropped.jsonl'} names them all."
        raise UserError(f"no sets could be made. Check that the data suits the renderer and the variators.{reasons}")

    def _train(self) -> None:
        key, hook = self._key("train"), self._workshop.registry.hook
        if self._reused("train", key):
            return
        sets = list(read_sets(self.out, "train"))
        if not sets:
            raise UserError(
                "every set is held out, so there is none to train on. Raise --limit, or lower sets.heldout."
            )
        if wanted := self._config.sets.samples:
            sets = first_samples(sets, wanted, self._progress)
        self._reset("train")
        history: list[dict[str, float]] = []
        # The key names the folder, so a checkpoint from other code or weights is never resumed.
        for figures in self._trainer.train(self._model, sets, self._loss, self.out / "checkpoints" / key):
            history.append({"step": len(history) + 1, **figures})
            hook.cfsdk_step(step=len(history), figures=figures)
        with atomic_path(self.out / "adapter") as draft:
            self._model.save_adapter(draft)
        write_jsonl(self.out / "training.jsonl", history)
        self._folder.finish("train", key)
        remove(self.out / "checkpoints")
        hook.cfsdk_stage(stage="train", reused=False)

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

"""Scoring one model on one benchmark, outside a run."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cfsdk._engine.evaluation import run_evaluator, summarise
from cfsdk._engine.folder import RunFolder
from cfsdk._engine.layers import assign, overlay, read_preset
from cfsdk._engine.registry import Registry, factory_of
from cfsdk._engine.workshop import Workshop
from cfsdk._errors import UserError
from cfsdk._files import user_path
from cfsdk._roles.learning import Evaluator
from cfsdk._run import Run, load_tuned


def benchmark(
    model: str | Path,
    evaluator: str | Mapping[str, Any] | Evaluator,
    *,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    cache: str | Path | None = None,
    device: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Score one model on one benchmark, as `cfsdk eval` does.

    Args:
        model: A run folder, or a checkpoint. Unless `model.name` is given, the model that recognises it loads it.
        evaluator: The benchmark, such as `{"name": "sugarcrepe", "data": "...", "images": "..."}`.
        overrides: Options under `model.` or `evaluator.`, by dotted key.
        plugins: As for a pipeline.
        cache: As for a pipeline.
        device: As for a pipeline.
        progress: As for a pipeline.
    """
    run = Run(model) if RunFolder(Path(model)).exists else None
    chosen: dict[str, Any] = {"model": run.config["model"] if run else {}, "evaluator": evaluator}
    for key, value in (overrides or {}).items():
        if key.partition(".")[0] not in chosen:
            raise UserError(f'{key}: only keys under "model." and "evaluator." apply to a benchmark.')
        chosen = assign(chosen, key, value)
    workshop = Workshop(Registry(plugins), 0, cache, device, progress)
    if not run and isinstance(chosen["model"], str | Mapping):
        given = {"checkpoint": str(model), **overlay(chosen["model"], {})}
        chosen["model"] = given if "name" in given else {"name": _reader(workshop.registry, given), **given}
    judge, scorer = workshop.create("evaluator", chosen["evaluator"]), workshop.create("model", chosen["model"])
    workshop.context.model = scorer
    workshop.ready([judge, scorer])
    if run:
        load_tuned(run.path, scorer, workshop)
    name = workshop.name(judge)
    return {name: summarise(run_evaluator(name, judge, scorer, run.sets("heldout") if run else ()))}


def _reader(registry: Registry, options: Mapping[str, Any]) -> str:
    """Name the model that recognises a checkpoint, or else the usual one, which will say what is wrong with it."""
    usual: str = read_preset("cpu")["model"]["name"]
    checkpoint = str(user_path(str(options["checkpoint"])))
    for record in sorted(registry.records.values(), key=lambda record: record.name != usual):
        with suppress(UserError):  # A broken plugin harms no other, and `cfsdk plugins` reports it.
            if record.role == "model" and getattr(factory_of(record), "recognises", lambda _: False)(checkpoint):
                return record.name
    return usual

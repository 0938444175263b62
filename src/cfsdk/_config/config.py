"""A run's config: validated whole, before any plugin is built."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from math import ceil
from pathlib import Path
from typing import Any, Literal

from pydantic import AliasChoices, Field, NonNegativeFloat

from cfsdk._config.overrides import assign, default_preset, overlay, read_config, read_preset
from cfsdk._config.sources import choose_sources, is_annotated, names_data, with_change
from cfsdk._errors import UserError, error_context, suggestion
from cfsdk._files import user_path
from cfsdk._plugins.plugin_config import PluginConfig, choose, validate
from cfsdk._plugins.registry import Registry
from cfsdk._roles.plugin import ExistingPath, Options

ONE = {"data": "source", **{role: role for role in ("parser", "renderer", "model", "loss", "trainer", "executor")}}
MANY = {"variators": "variator", "filters": "filter", "evaluators": "evaluator"}
LOGGERS = "tensorboard", "wandb", "mlflow"


class SetOptions(Options):
    """How sets are put together."""

    size: int = Field(4, ge=2)
    """The most members in a set, the unedited one included. A scene that allows fewer edits gives a smaller set."""
    per_source: int = Field(1, ge=1)
    """Sets to make from each source image."""
    rewordings: int = Field(1, ge=0)
    """Further pairs of captions for each edit."""
    other_facts: int = Field(0, ge=0)
    """The most pairs of captions that an edit gets for other facts in which its two images differ."""
    shares: dict[str, NonNegativeFloat] | None = None
    """The relative number of sets to make about each kind of fact, such as `{count: 2, colour: 1}`. It replaces the
    preset's. `other` is the number for each kind that is not listed, and is 0 unless it is given."""
    heldout: float = Field(0.2, ge=0, lt=1)
    """The share of source images that is kept out of training."""
    samples: int | None = Field(None, ge=2, validation_alias=AliasChoices("members", "samples"))
    """Train on the first sets that together hold this many members, each an image with its caption. Without
    `data.limit`, only as many source images are read as would give half as many again in full sets, or with
    `shares` three times as many."""
    exclude: ExistingPath | None = Field(None, exclude_if=lambda path: path is None)
    """A JSON list of the ids of sets to leave out. A report saves one from the sets that you mark as bad."""

    @property
    def sources_needed(self) -> int | None:
        return self.samples and ceil(
            (3 if self.shares else 1.5) * self.samples / (self.size * self.per_source * (1 - self.heldout))
        )


class ReportOptions(Options):
    """What the report checks. Changing these repeats no generation, training or scoring."""

    tolerance: float = Field(2, ge=0, le=100)
    """The points that a score may fall by before the report warns of forgetting."""
    embedded_images: int = Field(800, ge=0)
    """The most images that the audit has the untuned model embed. With 0 that probe is left out."""


class ValidationOptions(Options):
    """How the model is scored while it trains."""

    evaluator: Any = None
    """An evaluator's name, or a mapping of `name` and its options. By default it is the preset's `validated_by`."""
    share: float = Field(0.1, gt=0, lt=1)
    """The share of the training photos to set aside for an evaluator that has no `data` of its own."""
    every: int = Field(50, ge=1)
    """Steps between scores. The last step is scored too."""
    patience: int | None = Field(None, ge=1)
    """Stop once so many scores in a row have not beaten the best."""
    keep: Literal["best", "last"] = "best"
    """Which step's weights become the adapter."""


class _Seed(Options):
    seed: int = Field(ge=0, lt=2**63)


@dataclass(frozen=True)
class Config:
    """Everything that decides a run's results."""

    seed: int
    data: list[PluginConfig]
    sets: SetOptions
    parser: PluginConfig
    variators: list[PluginConfig]
    renderer: PluginConfig
    filters: list[PluginConfig]
    model: PluginConfig
    loss: PluginConfig
    trainer: PluginConfig
    evaluators: list[PluginConfig]
    executor: PluginConfig
    report: ReportOptions
    validation: ValidationOptions | None
    loggers: list[str]

    def dump(self) -> dict[str, Any]:
        """Return it as it is written to `config.yaml`."""
        plugins: dict[str, Any] = {key: self.by_role[role].dump() for key, role in ONE.items()}
        plugins |= {key: [plugin.dump() for plugin in getattr(self, key)] for key in self._lists}
        whole: dict[str, Any] = (
            vars(self) | plugins | {"sets": self.sets.model_dump(mode="json"), "report": self.report.model_dump()}
        )
        if validation := self.validation:
            whole["validation"] = vars(validation) | {"evaluator": validation.evaluator.dump()}
        # These are left out where they are off, so that the name of a run's default folder stays what it was.
        return {key: value for key, value in whole.items() if value or key not in ("validation", "loggers")}

    @property
    def by_role(self) -> dict[str, PluginConfig]:
        """The plugins that a run has one of, and the first of its sources."""
        return {role: getattr(self, key) for key, role in ONE.items()} | {"source": self.data[0]}

    @property
    def _lists(self) -> list[str]:
        return [*MANY, "data"] if len(self.data) > 1 else [*MANY]

    @property
    def incidental(self) -> list[str]:
        """The dotted keys that decide how the work is done, and never what comes of it."""
        of_plugins = (f"{key}.{name}" for key, plugin in self._plugins().items() for name in plugin.incidental)
        return ["executor", "report", "loggers", *of_plugins]

    @property
    def at_default(self) -> list[str]:
        """The dotted keys that have their default. A run from before such an option existed had that value too."""
        sections = {"sets": self.sets} | {key: plugin.options for key, plugin in self._plugins().items()}
        if self.validation:
            sections["validation.evaluator"] = self.validation.evaluator.options
        return [
            f"{key}.{name}"
            for key, options in sections.items()
            for name, field in type(options).model_fields.items()
            if getattr(options, name) == field.get_default(call_default_factory=True)
        ]

    def _plugins(self) -> dict[str, PluginConfig]:
        listed = {f"{key}.{index}": plugin for key in self._lists for index, plugin in enumerate(getattr(self, key))}
        return {key: self.by_role[role] for key, role in ONE.items() if key not in self._lists} | listed


KEYS = [field.name for field in fields(Config)]


def load_config(
    registry: Registry, config: Any, preset: str | None, overrides: list[tuple[str, Any]], former: bool = False
) -> Config:
    """Lay a config and then each override over a preset, or with `former` over that as an earlier release had it."""
    in_file = isinstance(config, str | Path)
    layer = read_config(user_path(config)) if in_file else config or {}
    # Each change keeps its origin, so that an error names the file only if the file is at fault.
    changes = [(f"{config}: " if in_file else "", str(key), value) for key, value in layer.items()]
    changes += [("", key, value) for key, value in overrides]
    preset = preset or default_preset(registry, any(names_data(registry, key, value) for _, key, value in changes))
    tree: dict[str, Any] = {"seed": 0, "sets": {}, "report": {}} | read_preset(registry, preset)
    # A run's config.yaml spells everything out, so one without `sets.shares` is older than the preset's new keys.
    former |= {*ONE, *MANY} <= layer.keys() and isinstance(layer.get("sets"), Mapping) and "shares" not in layer["sets"]
    tree = overlay(tree, tree.get("formerly", {}) if former else {})
    unannotated, usual, _, _ = (tree.pop(key, None) for key in ("unannotated", "validated_by", "default", "formerly"))
    if any(key == "variators" for _, key, _ in changes):  # These go with the preset's own variators.
        tree = assign(tree, "sets", {"shares": None, "other_facts": 0})
    origins = {key.partition(".")[0]: origin for origin, key, _ in changes}

    # The data comes first, as it decides which of the preset's settings the rest is laid over.
    for origin, key, value in (change for change in changes if change[1].partition(".")[0] == "data"):
        with error_context(f"{origin}{key}"):
            tree["data"] = with_change(registry, tree.get("data"), key, value)
    with error_context(f"{origins.get('data', '')}data"):
        data = choose_sources(registry, tree.get("data"))
        tree |= unannotated if unannotated and not all(map(is_annotated, data)) else {}
    for origin, key, value in (change for change in changes if change[1].partition(".")[0] != "data"):
        with error_context(f"{origin}{key}"):
            if key == "sets.shares" or (key == "sets" and isinstance(value, Mapping) and "shares" in value):
                tree = assign(tree, "sets.shares", None)  # Shares are relative, so two mappings cannot be merged.
            tree = assign(tree, key, value)
    sections = dict[str, Any]()
    for key in (key for key in tree | dict.fromkeys(KEYS) if key != "data"):
        with error_context(f"{origins.get(key, '')}{key}"):
            sections[key] = _section(registry, key, tree.get(key), usual)
    return Config(data=data, **sections)


def _section(registry: Registry, key: str, value: Any, validated_by: Any) -> Any:
    if key not in KEYS:
        raise UserError(f"there is no such key.{suggestion(key, KEYS)} The keys are {', '.join(KEYS)}.")
    if key in ONE:
        return choose(registry, ONE[key], value)
    if key == "seed":
        return validate(_Seed, {key: value}).seed
    if key == "loggers":
        names = [str(name) for name in (value if isinstance(value, list | tuple) else [value] * bool(value))]
        for name in (name for name in names if name not in LOGGERS):
            raise UserError(f'there is no logger "{name}".{suggestion(name, LOGGERS)} They are {", ".join(LOGGERS)}.')
        return list(dict.fromkeys(names))
    if key == "validation":
        if value is None or value is False:
            return None
        options = validate(ValidationOptions, {} if value is True else value)
        if not (evaluator := options.evaluator or validated_by):
            raise UserError("name its `evaluator`, as this preset has no usual one.")
        return options.model_copy(update={"evaluator": choose(registry, "evaluator", evaluator)})
    if key not in MANY:
        return validate(SetOptions if key == "sets" else ReportOptions, value)
    if value is None or (key == "variators" and not value):
        raise UserError("list at least one." if key == "variators" else "give a list; an empty one is written [].")
    chosen = [choose(registry, MANY[key], each) for each in (value if isinstance(value, list | tuple) else [value])]
    if key != "variators" and len({plugin.name for plugin in chosen}) < len(chosen):
        raise UserError(f"results are stored by name, so list each {MANY[key]} once.")
    return chosen

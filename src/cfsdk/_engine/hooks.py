"""The pluggy hooks: one through which plugins are listed, and three that only observe."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pluggy
from pydantic import BaseModel

from cfsdk._roles.plugin import Plugin

API_VERSION = 1

hookimpl = pluggy.HookimplMarker("cfsdk")
"""Marks a function as the implementation of a cfsdk hook."""

_hookspec = pluggy.HookspecMarker("cfsdk")


@dataclass(frozen=True)
class PluginRecord:
    """Names a plugin without importing it.

    Attributes:
        role: "source", "parser", "variator", "renderer", "filter", "model", "loss", "reward", "trainer",
            "evaluator" or "executor".
        name: Its name in a config.
        target: `"module:Class"`, or a callable that takes the options object and returns the plugin.
        summary: One line for `cfsdk plugins`.
        options: Its options model, if that is not `target.Options`. Give it where importing the target is slow.
        api: The plugin API version that it was written for.
        revision: Enters cache keys. Raise it when results change for a reason outside the plugin's own code.
    """

    role: str
    name: str
    target: str | Callable[..., Plugin]
    summary: str = ""
    options: type[BaseModel] | None = None
    api: int = 1
    revision: int = 0


class Hooks:
    """The hooks that a module or object can implement, each marked with `@cfsdk.hookimpl`."""

    @_hookspec
    def cfsdk_plugins(self) -> Iterable[PluginRecord]:
        """Return the plugins on offer."""
        return ()

    @_hookspec
    def cfsdk_stage(self, stage: str, reused: bool) -> None:
        """Observe a stage that has ended. `reused` says that all of its results existed already."""

    @_hookspec
    def cfsdk_shard(self, stage: str, shard: int) -> None:
        """Observe a shard that has been stored."""

    @_hookspec
    def cfsdk_step(self, step: int, figures: dict[str, float]) -> None:
        """Observe a training step, counted from 1."""

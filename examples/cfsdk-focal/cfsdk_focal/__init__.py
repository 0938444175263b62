"""The loss `focal` for cfsdk. This module is read by every cfsdk command, so it imports no torch."""

from pydantic import Field

import cfsdk


class FocalOptions(cfsdk.Options):
    gamma: float = Field(2.0, ge=0)
    """How far easy pairs are discounted. With 0 this is a plain sigmoid loss."""


@cfsdk.hookimpl
def cfsdk_plugins() -> list[cfsdk.PluginRecord]:
    summary = "A sigmoid loss within each set that discounts easy pairs."
    return [cfsdk.PluginRecord("loss", "focal", "cfsdk_focal.loss:Focal", summary, FocalOptions)]

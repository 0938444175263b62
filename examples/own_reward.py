"""Train with DeFacto on drawn shapes, with one more reward.

Usage: python examples/own_reward.py
"""

import cfsdk


class Brief(cfsdk.Reward):
    """Each box beyond those of the evidence costs a little."""

    def reward(self, reply: cfsdk.Reply, question: cfsdk.Question) -> float:
        return -0.2 * max(len(reply.boxes) - len(question.evidence), 0)


class Offer:
    @cfsdk.hookimpl
    def cfsdk_plugins(self) -> list[cfsdk.PluginRecord]:
        return [cfsdk.PluginRecord("reward", "brief", Brief)]


if __name__ == "__main__":
    trainer = {"rewards": ["answer", "format", "evidence", "brief"]}
    run = cfsdk.Pipeline(preset="defacto", data="shapes", limit=40, trainer=trainer, plugins=[Offer()]).run()
    print(run.metrics["after"]["evidence"]["score"])

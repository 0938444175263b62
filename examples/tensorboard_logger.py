"""Log a run to TensorBoard through the observing hooks: python tensorboard_logger.py [CONFIG]"""

import sys

from torch.utils.tensorboard import SummaryWriter

import cfsdk


class TensorBoard:
    def __init__(self, writer: SummaryWriter) -> None:
        self._writer = writer

    @cfsdk.hookimpl
    def cfsdk_step(self, step: int, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self._writer.add_scalar(f"train/{name}", value, step)

    @cfsdk.hookimpl
    def cfsdk_stage(self, stage: str, reused: bool) -> None:
        self._writer.add_text(f"stages/{stage}", "reused" if reused else "done")


if __name__ == "__main__":
    with SummaryWriter("runs/tensorboard") as writer:
        run = cfsdk.Pipeline(*sys.argv[1:2], out="runs/logged", plugins=[TensorBoard(writer)]).run()
        for name, result in run.metrics["after"].items():
            writer.add_scalar(f"score/{name}", result["score"])

"""Run the whole job from Python, with a loss of your own: python own_loss.py path/to/coco"""

import argparse

import torch

import cfsdk


class Hinge(cfsdk.Loss):
    """Within a set, each true pair should lead each false pair by a margin."""

    class Options(cfsdk.Options):
        margin: float = 1.0

    def compute(self, batch: cfsdk.Batch) -> cfsdk.LossValue:
        losses = []
        for scores, labels in batch.within_sets():
            leads = scores[labels == 1][:, None] - scores[labels == -1]
            losses.append((self.options.margin - leads).relu().mean())
        return cfsdk.LossValue(torch.stack(losses).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a COCO root")
    parser.add_argument("--config", help="a YAML file with further settings")
    parser.add_argument("--out", default="runs/hinge")
    arguments = parser.parse_args()

    pipeline = cfsdk.Pipeline(
        arguments.config,
        data=arguments.data,
        limit=60,
        loss=Hinge(margin=2.0),
        out=arguments.out,
    )
    run = pipeline.run()
    for when, results in run.metrics.items():
        print(f"{when}: {results['heldout']['score']:.1f}")
    if not (run.path / "export").exists():
        pipeline.export(run.path / "export")

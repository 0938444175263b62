"""The sigmoid loss of SigLIP."""

from torch import Tensor
from torch.nn.functional import softplus

from cfsdk import Batch, Loss, LossValue


def sigmoid_sum(logits: Tensor, labels: Tensor) -> Tensor:
    """Sum the sigmoid loss over image-caption pairs.

    Args:
        logits: (images, captions), already scaled and shifted.
        labels: Same shape: 1 true, -1 false, 0 unknown.
    """
    # An unknown pair may well be true, so pushing it apart would teach a falsehood.
    return softplus(-labels * logits)[labels != 0].sum()


class Sigmoid(Loss):
    """Every labelled pair of the batch is a yes-or-no question. The sum is divided by the number of images."""

    def compute(self, batch: Batch) -> LossValue:
        images, captions = range(batch.images[-1].stop), range(batch.captions[-1].stop)
        (scores,) = batch.scores([(images, captions)])
        return LossValue(sigmoid_sum(scores + batch.bias, batch.labels(images, captions)) / len(images))

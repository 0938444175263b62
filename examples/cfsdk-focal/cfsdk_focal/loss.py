"""The loss itself, which is imported only for training."""

import torch

import cfsdk
from cfsdk_focal import FocalOptions


class Focal(cfsdk.Loss):
    Options = FocalOptions

    def compute(self, batch: cfsdk.Batch) -> cfsdk.LossValue:
        margins = torch.cat([((scores + batch.bias) * labels)[labels != 0] for scores, labels in batch.within_sets()])
        plain = torch.nn.functional.softplus(-margins)
        return cfsdk.LossValue((torch.sigmoid(-margins) ** self.options.gamma * plain).mean(), {"plain": plain.mean()})

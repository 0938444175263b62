# CoOp beside DiCap on the same few images. The untuned row is zero-shot.
#   cfsdk ablate configs/results/dicap.yaml --preset dicap --rows configs/results/dicap.rows.yaml --seeds 5 --out runs/dicap
data: data/cifar10

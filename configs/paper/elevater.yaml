# Linear probes at 5, 10, 20 and all shots, on CIFAR-10. Elevater's figure is a mean over 20 data sets. Score a
# finished run on each of the others with `cfsdk eval RUN --benchmark linear-probe --data FOLDER`.
#
#   cfsdk ablate configs/paper/elevater.yaml --preset paper --seeds 3 --out runs/elevater \
#     --show 'linear-probe/*-shot'
data: {name: coco, path: data/coco}
# A sample is one image with its own caption, that is one member of a training set.
sets: {samples: 300000}
evaluators:
  - {name: linear-probe, data: data/cifar10, shots: [5, 10, 20, all]}

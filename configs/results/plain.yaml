# The cpu preset and its controls, scored on test photos that they never saw. docs/results.md says what data/ holds.
#   cfsdk ablate configs/results/plain.yaml --rows configs/results/plain.rows.yaml \
#     --show 'axes/group,axes/group-*,sugarcrepe,zero-shot,retrieval' --out runs/plain-controls
data: data/coco
evaluators:
  - {name: axes, data: data/coco, split: test, per_photo: 1}
  - {name: sugarcrepe, data: data/sugarcrepe, images: data/coco/test}
  - {name: zero-shot, data: data/cifar10}
  - {name: retrieval, data: data/coco, split: test}

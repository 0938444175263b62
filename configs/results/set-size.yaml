# Sets of shapes in three sizes, under the paper's loss. Each row trains on 400 images, 80 of them in a step.
#   cfsdk ablate configs/results/set-size.yaml --rows configs/results/set-size.rows.yaml --out runs/set-size
sets: {samples: 400, heldout: 0}
data: {name: shapes, limit: 100}
loss: {name: set-aware, reduction: mean}
trainer: {steps: 200}
evaluators:
  - {name: axes, data: shapes}
report: {embedded_images: 0}

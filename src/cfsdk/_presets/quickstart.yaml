# Drawn shapes and real SigLIP weights: nothing to bring, and minutes on two cores.
seed: 0
data: {name: shapes, limit: 160}
sets: {size: 3, rewordings: 1, heldout: 0.25}
parser: rules
variators:
  - {name: position, share: 2}
  - {name: attribute, changes: [binding]}
  - count
  - negation
renderer: shapes
filters: [duplicates]
model: {name: transformers, checkpoint: google/siglip-base-patch16-224}
loss: multi-choice
trainer: {name: lora, steps: 500, learning_rate: 0.002}
evaluators: [heldout]
executor: local

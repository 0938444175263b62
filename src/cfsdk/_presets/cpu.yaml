# Real photos, without a key or a GPU.
seed: 0
data: {name: coco}
sets: {size: 4, rewordings: 1, heldout: 0.2}
parser: rules
variators:
  - {name: position, share: 3}
  - {name: attribute, share: 2}
  - {name: count, share: 2}
  - {name: negation, share: 2}
  - relation
  - {name: add, share: 0.5}
  - {name: remove, share: 0.5}
  - {name: regenerate, share: 0.5}
renderer: {name: mix, renderers: [{name: retouch, share: 3}, stitch]}
filters: [duplicates, clip]
model: {name: transformers, checkpoint: google/siglip-base-patch16-224}
loss: multi-choice
trainer: {name: lora, epochs: 30, learning_rate: 0.001, anchor: 10}
evaluators: [heldout]
executor: local

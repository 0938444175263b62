# The edits, loss and training settings of arXiv 2507.04699, with rule-based parsing and stitching.
seed: 0
data: {name: coco}
sets: {size: 10, rewordings: 0, heldout: 0.2}
parser: rules
variators:
  - {name: add, share: 0.25}
  - {name: remove, share: 0.25}
  - {name: attribute, share: 0.25}
  - {name: regenerate, share: 0.25}
  - {name: position, share: 0, reserve: 1}
  - {name: relation, share: 0, reserve: 1}
renderer: {name: stitch, backgrounds: [empty], partner: true}
filters: [duplicates, {name: clip, text: caption}]
model: {name: transformers, checkpoint: openai/clip-vit-base-patch32}
loss: set-aware
trainer:
  name: lora
  rank: 32
  alpha: 32
  vision_layers: all
  text_layers: all
  epochs: 10
  batch_size: 10  # Sets of ten, so a hundred images.
  learning_rate: 0.00001
  weight_decay: 0.1
evaluators: [heldout]
executor: local

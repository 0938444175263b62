seed: 0
data:
  name: shapes
  limit: 12
  shapes:
  - circle
  - square
  - triangle
sets:
  size: 3
  per_source: 1
  rewordings: 0
  heldout: 0.25
  samples: null
parser:
  name: rules
  min_area: 0.03
  agreement: 0.4
variators:
- name: position
  share: 2.0
  reserve: 0
  rewordings: null
- name: attribute
  share: 1.0
  reserve: 0
  rewordings: null
  changes:
  - binding
- name: count
  share: 1.0
  reserve: 0
  rewordings: null
  most: 4
- name: negation
  share: 1.0
  reserve: 0
  rewordings: null
renderer:
  name: shapes
  size: 64
filters:
- name: duplicates
  tolerance: 16
model:
  name: transformers
  checkpoint: base
  revision: null
  allow_pickle: false
  batch_size: 16
loss:
  name: multi-choice
  direction: both
trainer:
  name: lora
  rank: 2
  alpha: 32.0
  towers: both
  vision_layers: 0
  text_layers: 1
  epochs: 60
  steps: 4
  batch_size: 16
  chunk_size: null
  optimizer: adamw
  learning_rate: 0.05
  warmup: 0.1
  weight_decay: 0.0
  max_grad_norm: 1.0
  anchor: 0.0
  score_anchor: 0.0
  replay: 0.0
  own_captions: 5
  sides: false
  side_steps: 600
  train_on: sets
  labels: computed
  precision: fp32
  checkpoint_every: 100
evaluators:
- name: heldout
  data: null
executor:
  name: local
  workers: auto
report:
  tolerance: 2.0
  embedded_images: 800

# Real photos, without a key or a GPU.
default: with data
seed: 0
data: {name: coco}
sets:
  size: 2
  per_source: 2
  rewordings: 1
  other_facts: 2
  shares: {left-right: 20, vertical: 22, count: 13, negation: 15, colour: 20, binding: 5, presence: 5, other: 5}
  heldout: 0.2
parser: {name: rules, min_area: 0.025, unnamed_area: 0.3, agreement: 0, clothes: true}
variators:
  - {name: mirror, share: 0, reserve: 1, rewordings: 3}
  - count
  - {name: negation, rewordings: 2}
  - attribute
  - position
  - relation
  - vertical
renderer:
  name: mix
  renderers:
    - {name: retouch, share: 4, either_way: true}
    - {name: reframe, share: 1}
    - {name: retrieve, share: 3}
filters: [duplicates, clip]
model: {name: transformers, checkpoint: google/siglip2-base-patch16-224}
loss: twins
trainer:
  name: lora
  rank: 96
  alpha: 96
  teacher_steps: 500
  epochs: 9
  batch_size: 24
  optimizer: muon
  learning_rate: 0.001
  anchor: 20
  score_anchor: 0.1
  replay: 4
evaluators: [heldout, heldout-retrieval]
validated_by: heldout
executor: local
# Where the data has no annotated objects, these take the place of the above.
unannotated:
  parser: {name: detector, products: true, min_area: 0.025, unnamed_area: 0.3, agreement: 0, clothes: true}
  renderer:
    name: mix
    renderers:
      - {name: retouch, share: 4, either_way: true}
      - {name: reframe, share: 1}
      - {name: stitch, share: 0}
      - {name: retrieve, share: 3}
# A run folder that the first release made from this preset resumes with these.
formerly:
  evaluators: [heldout]
  sets: {size: 3, rewordings: 0, other_facts: 0, shares: null}
  parser: {min_area: 0.015, unnamed_area: 0, clothes: false}
  variators:
    - {name: mirror, share: 0, reserve: 1, rewordings: 4}
    - {name: count, share: 3, rewordings: 1}
    - {name: negation, share: 2, rewordings: 5}
    - {name: attribute, share: 2}
    - position
    - relation
  renderer:
    renderers: [{name: retouch, turn: 0}, {name: reframe, turn: 1}]
  model: {checkpoint: google/siglip-base-patch16-224}
  trainer: {sides: auto, anchor: 100, score_anchor: 0.5, replay: 1}
  unannotated:
    parser: {min_area: 0.015, unnamed_area: 0, clothes: false}
    renderer:
      renderers: [{name: retouch, turn: 0}, {name: reframe, turn: 1}, {name: stitch, share: 0}]

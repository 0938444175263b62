# DiCap (arXiv 2507.19882): prompts that are learnt from a few images of half the classes, and their counterfactuals.
seed: 0
data: {name: classes, shots: 8}
sets: {size: 2, rewordings: 0, heldout: 0}
parser: given
variators: [class]
renderer: {name: dicap, depth: 0.55, steps: 12}
filters: [class-judge]
model: {name: prompted, checkpoint: google/siglip-base-patch16-224}
loss: {name: dicap, counterfactual: 0.03}
trainer: prompt
evaluators: [seen-unseen]
executor: local
# A run folder that the first release made from this preset resumes with these.
formerly:
  renderer: {classifier: small, depth: 0.35, steps: 8}
  filters: []
  loss: {counterfactual: 1}

# The cpu preset's sets, and a neural module network over the patches of a frozen SigLIP 2.
extends: cpu
filters: [duplicates]
model: {name: modules, checkpoint: google/siglip2-base-patch16-224}
loss: multi-choice
trainer: {name: head, steps: 500, learning_rate: 0.02, noise: 0, anchor: 0, replay: 0}

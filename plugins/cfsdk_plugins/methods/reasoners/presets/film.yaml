# The cpu preset's sets, and FiLM over the patches of a frozen SigLIP 2.
extends: cpu
filters: [duplicates]
model: {name: film, checkpoint: google/siglip2-base-patch16-224}
loss: multi-choice
trainer: {name: head}

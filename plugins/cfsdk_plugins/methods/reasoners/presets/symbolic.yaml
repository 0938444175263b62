# The cpu preset's sets, scored by a detector and a parser. Nothing is trained.
extends: cpu
filters: [duplicates]
model: {name: symbolic}
trainer: {name: none}

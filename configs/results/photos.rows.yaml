preset:
plain fine-tuning:
  loss: contrastive
  trainer: {train_on: photos, sides: false, anchor: 0, score_anchor: 0, optimizer: adamw, learning_rate: 0.0001}
text-only negatives: {trainer.train_on: captions, trainer.sides: false}
no side code: {trainer.sides: false}
text tower: {trainer.towers: text, trainer.sides: false}
vision tower: {trainer.towers: vision, trainer.sides: false}
diagonal labels: {trainer.labels: diagonal, trainer.sides: false}
multi-choice: {loss: multi-choice, trainer.sides: false}
contrastive: {loss: contrastive, trainer.sides: false}
sigmoid: {loss: sigmoid, trainer.sides: false}
set-aware: {loss: {name: set-aware, reduction: mean}, trainer.sides: false}
no anchors: {trainer.anchor: 0, trainer.score_anchor: 0, trainer.replay: 0, trainer.sides: false}

all together:
plain fine-tuning:
  loss: contrastive
  trainer: {train_on: photos, anchor: 0, score_anchor: 0, optimizer: adamw, learning_rate: 0.0001, epochs: 6}
text-only negatives: {trainer.train_on: captions}
retrieved partners: {trainer.train_on: retrieved}
edited images: {trainer.train_on: edited}

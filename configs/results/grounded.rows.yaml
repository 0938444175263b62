all together:
plain fine-tuning:
  loss: contrastive
  trainer: {train_on: photos, own_captions: 2, steps: 200, batch_size: 16, learning_rate: 0.0003}
text-only negatives: {trainer.train_on: captions}
retrieved partners: {trainer.train_on: retrieved}
edited images: {trainer.train_on: edited}

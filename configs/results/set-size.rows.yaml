sets of 5: {sets.size: 5, trainer.batch_size: 16}
sets of 10: {sets.size: 10, trainer.batch_size: 8}
sets of 20: {sets.size: 20, trainer.batch_size: 4}

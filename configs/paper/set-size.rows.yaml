# A batch is counted in sets, so each row's holds up to a hundred images.
sets of 5: {sets.size: 5, trainer.batch_size: 20}
sets of 10: {sets.size: 10, trainer.batch_size: 10}
sets of 20: {sets.size: 20, trainer.batch_size: 5}

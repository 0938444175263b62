10k: {sets.samples: 10000}
300k:

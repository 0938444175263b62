# Each row is its model's preset. The command is in docs/reasoners.md.
grounded:
symbolic: {model: symbolic, trainer: none}
modules: {model.name: modules, trainer: {steps: 500, learning_rate: 0.02, noise: 0, anchor: 0, replay: 0}}
film: {model.name: film}

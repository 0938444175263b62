CoOp: {loss.counterfactual: 0}
DiCap:

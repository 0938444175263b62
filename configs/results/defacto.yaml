# DeFacto on the questions that can be made from 800 photos. First make the validation and the test questions:
#   cfsdk generate configs/results/defacto.val.yaml --preset defacto --out runs/questions-val
#   cfsdk generate configs/results/defacto.test.yaml --preset defacto --out runs/questions-test
#   cfsdk run configs/results/defacto.yaml --preset defacto --out runs/defacto
data: data/coco_more
sets: {heldout: 0}
validation: {evaluator: {name: evidence, data: runs/questions-val, strict: true}, every: 73}
evaluators: [{name: evidence, data: runs/questions-test}]

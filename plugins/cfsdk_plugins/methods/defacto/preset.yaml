# DeFacto (arXiv 2509.20912): answer from a question's evidence, and abstain once it is covered. It needs cfsdk[grpo].
seed: 0
data: {name: vqa}
sets: {size: 3, rewordings: 0, heldout: 0.3}
parser: evidence
variators: [mask]
renderer: evidence-mask
filters: []
model: {name: smolvlm, checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct}
loss: contrastive  # The trainer grpo uses its rewards in place of a loss.
trainer:
  name: grpo
  text_layers: 24
  supervised_steps: one pass
  supervised_batch_size: 1
  supervised_rate: 0.0007
  plain_questions: 1
  replay: 2
  steps: 12
  learning_rate: 0.00003
evaluators: [evidence]
validated_by: {name: evidence, strict: true}
executor: local
unannotated:
  parser: {name: evidence, objects: detector}
# A run folder that the first release made from this preset resumes with these.
formerly:
  trainer:
    text_layers: 10
    supervised_steps: 100
    supervised_batch_size: null
    supervised_rate: 0.001
    plain_questions: 0
    replay: 0
    steps: 60
    learning_rate: 0.0001

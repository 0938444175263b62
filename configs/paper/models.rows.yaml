BLIP-2:
  model: {name: blip2, checkpoint: Salesforce/blip2-itm-vit-g}
MiniGPT-4:
  model:
    name: minigpt4
    checkpoint: pretrained_minigpt4_7b.pth  # Get it from MiniGPT-4's repository.
    allow_pickle: true
    language: {checkpoint: Vision-CAIR/vicuna-7b}
    dtype: bfloat16

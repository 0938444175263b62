# grounded.yaml with 800 further training photos.
#   cfsdk run configs/results/more.yaml --preset grounded --out runs/more
data: [data/coco, data/coco_more]
evaluators:
  - {name: axes, data: data/coco, split: test, per_photo: 1}
  - {name: sugarcrepe, data: data/sugarcrepe, images: data/coco/test}
  - {name: retrieval, data: data/coco, split: test}

# The validation questions of defacto.yaml.
data: {name: coco, path: data/coco_more, split: val}
sets: {heldout: 0.9999}

# The test questions of defacto.yaml: those made from the test photos, and VQAv2's.
data: [{name: coco, path: data/coco, split: test}, data/vqa]
sets: {heldout: 0.9999}

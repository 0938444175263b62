"""Learn prompts with DiCap, and then classify one image with them.

Usage: python examples/learnt_prompts.py CLASS_FOLDERS IMAGE NAME NAME...
"""

import sys
from pathlib import Path

import cfsdk

data, image, *names = sys.argv[1:]
run = cfsdk.Pipeline(preset="dicap", data=data, out="runs/dicap").run()

model = cfsdk.create("model", run.config["model"])
model.load_adapter(run.path / "adapter")
block = cfsdk.Block((Path(image).read_bytes(),), tuple(f"a photo of a {name}." for name in names))
print(names[int(model.score([block]).blocks[0].argmax())])

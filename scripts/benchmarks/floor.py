"""The least time that a solver iteration can take: one sparse product forward and one back, for every cell line.

python -m scripts.benchmarks.floor screens.h5
"""

import sys
import time

import torch

import torchdemeter as td

screens = td.read_screens(sys.argv[1])
lines = len(screens.lines)
module = td.Demeter2.from_screens(screens)
seconds = 0.0
for block in td.Blocks(screens, module)(range(lines)):
    forward, back = block.design.effects, block.design.effects.transposed()
    effects = torch.ones(module.sizes["effects"], len(block.lines))
    began = time.perf_counter()
    back @ (forward @ effects)
    seconds += time.perf_counter() - began
print(f"{seconds:.3f} s")

"""A training loop of one's own: the Pyro model with a stock ELBO and optimiser, from nothing to a saved run.

python scripts/train.py screens.h5 run
"""

import argparse

import numpy as np
import pyro
from pyro.infer import SVI, Trace_ELBO

import torchdemeter as td

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("screens", help="from `torchdemeter pack`")
parser.add_argument("run")
parser.add_argument("--device", default="cpu")
parser.add_argument("--epochs", type=int, default=1000)
parser.add_argument("--batch-size", type=int, default=64, help="cell lines")
arguments = parser.parse_args()

screens = td.read_screens(arguments.screens)
module = td.Demeter2.from_screens(screens).to(arguments.device)
program, blocks = td.Program(module), td.Blocks(screens, module)
pyro.set_rng_seed(0)
order = np.random.default_rng(0).permutation(len(screens.lines))
minibatches = np.split(order, range(arguments.batch_size, len(order), arguments.batch_size))
svi = SVI(program.model, program.guide, pyro.optim.Adam({"lr": 0.02}), Trace_ELBO())
for epoch in range(1, arguments.epochs + 1):
    print("adam", epoch, np.mean([svi.step(block) for lines in minibatches for block in blocks(lines)]))
print(td.Run.from_module(module, screens, out=arguments.run))

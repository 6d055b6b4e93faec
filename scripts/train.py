"""A training script: fit packed screens, then go on with the module, its Pyro model and a stock optimiser.

python scripts/train.py screens.h5 run
"""

import argparse

import pyro
from pyro.infer import SVI, Trace_ELBO

import torchdemeter as td

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("screens", help="from `torchdemeter pack`")
parser.add_argument("run")
parser.add_argument("--device", default="auto")
parser.add_argument("--epochs", type=int, default=3)
arguments = parser.parse_args()

screens = td.read_screens(arguments.screens)
td.fit(
    screens, out=arguments.run, device=arguments.device, callback=lambda epoch: print("fit", epoch.epoch, epoch.loss)
)

module = td.load(arguments.run, device=arguments.device).model
module.requires_grad_(False).eval()  # in training mode, Pyro warns of each frozen parameter
module.screen_scale.requires_grad_(True)  # what to train further; any of the module's parameters will do
program, blocks = td.Program(module), td.Blocks(screens, module)
pyro.set_rng_seed(0)
with pyro.get_param_store().scope():  # Pyro's store is global, and would hand these values to the next module
    svi = SVI(program.model, program.guide, pyro.optim.Adam({"lr": 0.005}), Trace_ELBO())
    for epoch in range(1, arguments.epochs + 1):
        losses = [svi.step(block) for block in blocks(range(len(screens.lines)))]
        print("adam", epoch, sum(losses) / len(losses))

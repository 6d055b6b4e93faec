"""One fit shared by several processes, from Python. Each rank reads only its own cell lines.

torchrun --standalone --nproc-per-node 2 scripts/train_ranks.py screens.h5 run
"""

import sys

import torch
import torch.distributed as dist

import torchdemeter as td

dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
run = td.fit(sys.argv[1], out=sys.argv[2])
if dist.get_rank() == 0:
    print(run.top())
dist.destroy_process_group()

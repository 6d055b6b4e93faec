#!/usr/bin/env bash
#SBATCH --nodes=2 --ntasks-per-node=1 --gpus-per-node=4 --cpus-per-task=16 --mem=32G --time=00:30:00
#SBATCH --requeue --open-mode=append --signal=TERM@120
# sbatch scripts/slurm_several_nodes.sh screens.h5 --positive positive.csv --negative negative.csv --out run
# The input and the run must be on a shared file system. torchrun passes SIGTERM on to its ranks, but not SIGUSR1.
set -euo pipefail

first="$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)"
exec srun --kill-on-bad-exit torchrun --nnodes "$SLURM_JOB_NUM_NODES" --nproc-per-node gpu \
    --rdzv-backend c10d --rdzv-endpoint "$first:29400" --rdzv-id "$SLURM_JOB_ID" -m torchdemeter fit "$@"

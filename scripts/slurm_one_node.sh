#!/usr/bin/env bash
#SBATCH --nodes=1 --ntasks=1 --gpus=1 --cpus-per-task=4 --mem=8G --time=00:30:00
#SBATCH --requeue --open-mode=append --signal=USR1@120
# sbatch scripts/slurm_one_node.sh screens.h5 --positive positive.csv --negative negative.csv --out run
# A job that is pre-empted or runs out of time saves a checkpoint, and the same command resumes it.
set -euo pipefail

exec srun torchdemeter fit "$@"

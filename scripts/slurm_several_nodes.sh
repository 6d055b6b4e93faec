#!/usr/bin/env bash
#SBATCH --nodes=2 --ntasks-per-node=1 --gpus-per-node=4 --cpus-per-task=16 --mem=32G --time=00:30:00
#SBATCH --requeue --open-mode=append --signal=B:USR1@120
# sbatch scripts/slurm_several_nodes.sh screens.h5 --positive positive.csv --negative negative.csv --out run
# The input and the run must be on a shared file system. slurm_one_node.sh explains the requeuing.
set -uo pipefail

export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=100 # seconds from torchrun's SIGTERM to its SIGKILL, in place of 30
first="$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)"
late=""
trap 'late=yes; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" --kill-on-bad-exit \
    torchrun --nnodes "$SLURM_JOB_NUM_NODES" --nproc-per-node "${RANKS_PER_NODE:-gpu}" \
    --rdzv-backend c10d --rdzv-endpoint "$first:$((20000 + SLURM_JOB_ID % 10000))" --rdzv-id "$SLURM_JOB_ID" \
    -m torchdemeter fit "$@" &
wait $! || wait $!
status=$?
if [[ $late && $status != 0 ]]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit $status

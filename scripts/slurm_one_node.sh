#!/usr/bin/env bash
#SBATCH --nodes=1 --ntasks=1 --gpus=1 --cpus-per-task=4 --mem=8G --time=00:30:00
#SBATCH --requeue --open-mode=append --signal=B:USR1@120
# sbatch scripts/slurm_one_node.sh screens.h5 --positive positive.csv --negative negative.csv --out run
set -uo pipefail

# Slurm requeues a job that is pre-empted, but not one that runs out of time. So when it warns this shell, the
# shell has the fit save and stop, and requeues the job itself. A shell hears signals only while it is in `wait`.
late=""
trap 'late=yes; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" torchdemeter fit "$@" &
wait $! || wait $! # the warning ends the first wait
status=$?
if [[ $late && $status != 0 ]]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit $status

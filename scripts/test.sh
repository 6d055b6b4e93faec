#!/usr/bin/env bash
# Install what is needed, then run the tests. Arguments go to pytest, which runs in the checkout's root.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"

use_environment dev
cd "$root"
OMP_NUM_THREADS=1 exec python -m pytest --numprocesses auto --maxprocesses 4 "$@"

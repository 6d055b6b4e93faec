#!/usr/bin/env bash
# In an environment with a CUDA build of torch and the `test` extra: run the GPU tests, then time the large fits.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'torch sees no GPU')"
python -m pytest -m gpu
python -m scripts.benchmarks --size large --only fits --match "^fit: (achilles|combined)"

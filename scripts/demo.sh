#!/usr/bin/env bash
# Install what is needed, then simulate a screen and fit it. Arguments go to `torchdemeter demo`.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"

use_environment anndata
exec python -m torchdemeter demo "$@"

"""`python -m torchdemeter`, which is also how `torchrun -m` starts it."""

import sys

from torchdemeter.cli.main import main

sys.exit(main())

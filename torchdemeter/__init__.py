"""Gene dependencies from RNAi screens."""

import lazy_loader

__version__ = "0.1.0"

# The names of __init__.pyi are imported on first use, so that `--help` and reading a run do not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

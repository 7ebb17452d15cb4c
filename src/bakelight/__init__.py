"""Photos in, a real-time 3D scene out."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so that `--help` loads no library and
# viewing never loads PyTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Robust estimation with certified error bounds.

Names load on first use, so that `import certest` and `certest --help` answer at once.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

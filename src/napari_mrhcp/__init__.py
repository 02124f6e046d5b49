"""Label objects in microscope images, with a limit on how many automatic labels are wrong.

Start with `Project`. The other names here are the types that its methods take and return.
"""

import lazy_loader

# The names are listed in __init__.pyi. Each loads on first use, so that commands start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

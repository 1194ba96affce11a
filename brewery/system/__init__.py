"""What differs between operating systems. `linux` uses the calls that only Linux has, and `portable` does without.

Both modules offer the same names, which `portable` documents. `BREWERY_PORTABLE=1` chooses it on Linux too.
"""

import os
import sys

if sys.platform == "linux" and os.environ.get("BREWERY_PORTABLE") != "1":
    from brewery.system import linux as system
else:
    from brewery.system import portable as system  # type: ignore[no-redef, unused-ignore]

__all__ = ["system"]

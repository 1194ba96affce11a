"""What stands in for a pandas Series in elementwise code. Only brewers import this, since NumPy is slow to load."""

from __future__ import annotations

from typing import Any

import numpy as np


class SeriesLike(np.ndarray[Any, Any]):
    """An array with the two methods that `is_elementwise` allows and NumPy lacks."""

    def abs(self) -> Any:
        return np.abs(self)

    def __round__(self, decimals: int = 0) -> Any:
        return self.round(decimals)

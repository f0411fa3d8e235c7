"""Type names shared by all packages."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Label = Hashable
"""A feature's name, or its index where the columns have no names."""
Seed = int | np.random.SeedSequence | np.random.Generator | None

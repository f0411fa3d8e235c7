"""Independent random streams from one seed."""

import numpy as np

# Separates these streams from data that a caller simulates from the same seed.
_SALT = 0x484F5753


def spawn_stream(seed: int, *key: int) -> np.random.Generator:
    """The generator of the purpose ``key``, which no other use of ``seed`` can shift."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_SALT, *key)))

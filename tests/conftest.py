import os

# Test problems are small, and run in parallel: BLAS threads would only wait for each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

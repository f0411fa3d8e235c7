"""``python -m howsparse``."""

import sys

from howsparse.cli import main

if __name__ == "__main__":
    sys.exit(main())

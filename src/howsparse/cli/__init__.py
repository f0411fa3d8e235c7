"""The ``howsparse`` command."""

from howsparse.cli._main import main

__all__ = ["main"]

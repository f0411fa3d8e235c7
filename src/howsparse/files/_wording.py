"""Text from files, as messages show it."""

from collections.abc import Sequence

from howsparse._wording import abridge_items


def quote_text(text: str) -> str:
    """A user's text, shortened, with control characters spelled out."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def list_names(names: Sequence[str], limit: int = 5) -> str:
    """The first few names."""
    return abridge_items(names, limit, quote_text)

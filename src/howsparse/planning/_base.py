"""The base class of planning results."""

from typing import Any


class Planned:
    """A planning result. Its ``repr`` is a summary in sentences."""

    def __repr__(self) -> str:
        from howsparse import report

        return report.render_plan_text(self)

    def to_dict(self) -> dict[str, Any]:
        """Every field as a plain value, with a format version. Infinity becomes None."""
        from howsparse import report

        return report.to_dict(self)

    def to_json(self) -> str:
        """`to_dict` as strict JSON."""
        from howsparse import report

        return report.to_json(self)

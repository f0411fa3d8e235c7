"""The text of typed records. Each module registers the records of one package."""

from howsparse.report.records._render import render_finding, render_with_advice

__all__ = ["render_finding", "render_with_advice"]

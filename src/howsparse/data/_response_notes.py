"""Notes on how the response was interpreted."""

from dataclasses import dataclass

from howsparse._records import Record


@dataclass(frozen=True)
class ClassResponse(Record):
    """The response has classes. Ordered ones are listed from the lowest to the highest."""

    response: str
    levels: tuple[str, ...]
    is_ordered: bool


@dataclass(frozen=True)
class CensoredResponse(Record):
    """The response is a right-censored time."""

    response: str
    event_count: int
    censored_count: int


@dataclass(frozen=True)
class OffsetScale(Record):
    """The offset is a term of the linear predictor of ``model``."""

    model: str


@dataclass(frozen=True)
class PossibleClassCodes(Record):
    """The response has a few integer values, and was analysed as a number."""

    response: str
    value_count: int

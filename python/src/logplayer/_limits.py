"""The sizes past which input is refused, and the checks that several modules share."""

from collections.abc import Iterable

from ._errors import InvalidError

ENTRY = 16 << 20
KEY = 16 << 10
NAME = 255
CHECKPOINT = 64 << 10
MESSAGE = 32 << 20


def check_name(kind: str, name: str) -> str:
    if not isinstance(name, str):
        raise InvalidError(f"the {kind} name must be a str, not {type(name).__name__}")
    try:
        size = len(name.encode())
    except UnicodeEncodeError:
        raise InvalidError(f"the {kind} name {name!r:.80} cannot be written as UTF-8") from None
    if size == 0:
        raise InvalidError(f"the {kind} has no name")
    if size > NAME:
        raise InvalidError(f"the {kind} name has {size} bytes, over the limit of {NAME}")
    return name


def check_unsigned(what: str, number: int, bits: int = 64) -> int:
    if not isinstance(number, int) or not 0 <= number < 1 << bits:
        raise InvalidError(f"{what} must be an integer from 0 to 2**{bits} - 1, not {number!r:.40}")
    return number


def several(texts: str | Iterable[str]) -> list[str]:
    """Keeps a lone string from being taken for its letters."""
    return [texts] if isinstance(texts, str) else list(texts)

"""Errors whose message tells a user the cause, and what to do about it."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The input cannot be used. The command prints the message and exits with status 2.

    Attributes:
        value: The offending value, where there is a single one.
    """

    def __init__(self, message: str, value: object = None) -> None:
        super().__init__(message)
        self.value = value


class CheckFailedError(RuntimeError):
    """A proof, an audit or a battery did not pass. The command exits with status 1."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name outside a fixed set, which suggests the nearest member."""
    names = list(known)
    nearest = get_close_matches(name, names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return InputError(f"unknown {kind} {name!r}. {hint}", name)

"""The base of every result: a frozen value with a stable, versioned JSON form."""

import hashlib
import json
from importlib.metadata import version
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from pyverify import __version__


class Value(BaseModel):
    """An immutable group of named fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Parameters(Value):
    """Fields that a user writes. They must be finite."""

    model_config = ConfigDict(allow_inf_nan=False)


def _versions() -> dict[str, str]:
    return {"pyverify": __version__} | {name: version(name) for name in ("numpy", "scipy", "numba")}


class Record(Value):
    """A whole result. `model_dump_json` writes it, and `model_validate_json` reads it back.

    Attributes:
        format_version: Rises when a stored record needs a migration to be read.
        versions: The packages that computed it.
    """

    format_version: Literal[1] = 1
    versions: dict[str, str] = Field(default_factory=_versions)


def checksum(content: dict[str, Any]) -> str:
    """The SHA-256 of JSON content, whatever its layout."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

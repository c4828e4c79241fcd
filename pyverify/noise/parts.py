"""The fields of a model that take a part: a built-in one by its `kind`, or a user's own object."""

import operator
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, cast

from pydantic import BaseModel, Discriminator, InstanceOf, SerializeAsAny, Tag

from pyverify.noise.counts import Counts, Schechter, TabulatedCounts
from pyverify.noise.events import Crossings, Events, HotPixels, Stamps
from pyverify.noise.spectra import Component, Leakage, PowerLaw, Scan, TabulatedSpectrum, White

_OBJECT = "object"
_INSTANCE, _OWN_FIELDS = cast(Any, InstanceOf)(), cast(Any, SerializeAsAny)()


def _kind(value: Any) -> Any:
    return value.get("kind") if isinstance(value, dict) else _OBJECT


def _one_of(base: Any, *built_in: type[BaseModel]) -> Any:
    choices: list[Any] = [
        Annotated[part, Tag(part.model_fields["kind"].default)] for part in built_in
    ]
    choices.append(Annotated[base, _INSTANCE, Tag(_OBJECT)])
    kinds = ", ".join(part.model_fields["kind"].default for part in built_in)
    chooser = Discriminator(
        _kind, custom_error_type="kind", custom_error_message=f"`kind` must be one of: {kinds}"
    )
    return Annotated[reduce(operator.or_, choices), chooser, _OWN_FIELDS]


if TYPE_CHECKING:
    AnyComponent = Component
    AnyEvents = Events
    AnyCounts = Counts
else:
    AnyComponent = _one_of(Component, PowerLaw, Scan, Leakage, White, TabulatedSpectrum)
    AnyEvents = _one_of(Events, Stamps, Crossings, HotPixels)
    AnyCounts = _one_of(Counts, Schechter, TabulatedCounts)

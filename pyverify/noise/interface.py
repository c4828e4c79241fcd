"""What a model, a user's maps and a dense mixture can each offer. Callers never ask which it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.record import Value
from pyverify.core.templates import Template
from pyverify.core.types import Floats
from pyverify.data.dataset import Reading
from pyverify.noise.bench.base import Bench, Request
from pyverify.noise.bounds.chains import Control
from pyverify.noise.evidence import Evidence
from pyverify.noise.samples import Sample


class Description(Value):
    """How a result names its noise.

    Attributes:
        noise: The model's or the file's name.
        model: The model in full, where there is one.
        read: What was understood from a user's files, and where each fact came from.
        integrates_down: Whether more observing time lowers the noise. None where that is unknown.
    """

    noise: str
    model: dict[str, Any] | None = None
    read: Reading | None = None
    unit: str = ""
    integrates_down: bool | None = None


class Noise(ABC):
    """Samples of a noise, and whichever bounds it knows. Lists have an entry for each template."""

    @property
    @abstractmethod
    def description(self) -> Description:
        """Its name, its unit and where it came from."""

    @abstractmethod
    def templates(self, given: Any) -> list[Template]:
        """The source shapes that a user named, once it is clear that the maps can hold them."""

    @abstractmethod
    def reference(self, template: Template, effort: Effort, seed: int) -> Evidence:
        """What holds before any method has run: the matched filter, and notes on the noise."""

    def known(
        self, templates: Sequence[Template], effort: Effort, seed: int
    ) -> list[list[Evidence]]:
        """The exact values and the bounds that take seconds and need no fitted score."""
        return [[] for _ in templates]

    @abstractmethod
    def sample(self, templates: Sequence[Template], effort: Effort, seed: int) -> Sample:
        """Whitened maps, on which a score can be fitted and measured."""

    def refined(
        self, templates: Sequence[Template], controls: Sequence[Control], effort: Effort, seed: int
    ) -> list[list[Evidence]]:
        """The slower bounds, which start from the ladder's score and its measured value."""
        return [[] for _ in templates]

    def bench(self, template: Template, request: Request) -> Bench:
        """Maps into which that source can be injected, with their best linear filter."""
        raise InputError(
            f"a {self.description.noise} has no maps, so only its ceiling can be found"
        )

    @property
    def digests(self) -> tuple[str, ...]:
        """What identifies it in a registration, whatever its name. Older forms follow the first."""
        return ()

    def source(self, template: Template) -> Floats:
        """The source of amplitude 1 on a whole map, before any of its modes are dropped."""
        raise InputError(f"a {self.description.noise} has no maps to hold a source")

    def drawn(self, indices: Sequence[int], seed: int) -> Iterator[Floats]:
        """New maps with those numbers, a few at a time."""
        raise InputError(f"{self.description.noise} is not a model, so it cannot be simulated")

    def header(self, seed: int, start: int) -> dict[str, Any]:
        """The keywords that let drawn maps be read back without options, and be drawn again."""
        return {}

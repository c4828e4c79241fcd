"""What a model, a user's maps and a dense mixture can each offer. Callers never ask which it is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from pyverify.core.effort import Effort
from pyverify.core.record import Value
from pyverify.core.templates import Template
from pyverify.data.dataset import Reading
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

"""How much work a method does. A level fixes the work and not the time, so a seed reproduces it."""

from enum import StrEnum

from pyverify.core.errors import unknown_name


class Effort(StrEnum):
    """More effort gives smaller errors and tighter bounds. Every level is valid."""

    QUICK = "quick"
    STANDARD = "standard"
    THOROUGH = "thorough"

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise unknown_name("effort", str(value), [level.value for level in cls])

    def pick[Choice](self, quick: Choice, standard: Choice, thorough: Choice) -> Choice:
        """The argument that belongs to this level."""
        return {"quick": quick, "standard": standard, "thorough": thorough}[self.value]

"""A campaign's TOML file, expanded into the list of its cells."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, NonNegativeInt

from pyverify.core.effort import Effort
from pyverify.core.errors import InputError, unknown_name
from pyverify.core.package import carried_folder
from pyverify.core.record import Parameters, Value
from pyverify.data.documents import explaining, read_toml
from pyverify.estimators.certification.result import Certification
from pyverify.information.result import Ceiling
from pyverify.studies.channel import ChannelTask, ChannelTrial
from pyverify.studies.codec import CodecTask, CodecTrial
from pyverify.studies.drift import DriftDetection, DriftTask
from pyverify.studies.false_advantages import FalseAdvantage, FalseAdvantageTask
from pyverify.studies.tasks import CeilingTask, NetworkTask

_Tasks = CeilingTask | NetworkTask | FalseAdvantageTask | ChannelTask | DriftTask | CodecTask
_Results = Ceiling | Certification | FalseAdvantage | ChannelTrial | DriftDetection | CodecTrial

AnyTask = Annotated[_Tasks, Field(discriminator="kind")]
AnyResult = Annotated[_Results, Field(discriminator="kind")]

TASKS = {task.model_fields["kind"].default: task for task in get_args(_Tasks)}


MAX_CELLS = 10_000
_NAME = r"[A-Za-z0-9][A-Za-z0-9_.,=+-]{0,199}"

Setting = bool | int | float | str


class Published(Parameters):
    """Someone else's values for one template, to show beside ours. Nothing is computed from them.

    Attributes:
        rung: Their best rung and its error.
    """

    eta: float | None = None
    rung: tuple[float, float] | None = None
    complete_data: float | None = None


class Entry(Value):
    """One cell of a campaign.

    Attributes:
        name: Its result's file name.
        family: The name that it shares with the other cells of its sweep.
        point: The values that the sweep gave it.
        inputs: A SHA-256 for each model or file that it reads.
        published: By template.
    """

    name: str = Field(pattern=f"^{_NAME}$")
    family: str
    point: dict[str, Setting]
    task: AnyTask
    inputs: dict[str, str]
    published: dict[str, Published]


class Plan(Value):
    """A whole campaign.

    Attributes:
        home: The folder that its file names are relative to; None for a built-in campaign.
    """

    kind: Literal["campaign"] = "campaign"
    format_version: Literal[1] = 1
    name: str
    title: str
    about: str
    home: str | None
    cells: list[Entry]

    @property
    def working_folder(self) -> Path:
        """Where its cells are computed."""
        return carried_folder("campaigns") if self.home is None else Path(self.home)


class _Document(Parameters):
    title: str | None = None
    about: str = ""
    effort: Effort = Effort.STANDARD
    seed: NonNegativeInt = 0
    defaults: dict[str, Any] = Field(default_factory=dict)
    cell: list[dict[str, Any]] = Field(min_length=1)


class _Labels(Parameters):
    name: str | None = None
    sweep: dict[str, Any] = Field(default_factory=dict)
    published: dict[str, Published] = Field(default_factory=dict)


def built_in() -> dict[str, Path]:
    """The built-in campaigns' files, by name."""
    return {path.stem: path for path in sorted(carried_folder("campaigns").glob("*.toml"))}


def load_plan(
    campaign: str | PathLike[str], *, effort: Effort | str | None = None, seed: int | None = None
) -> Plan:
    """A built-in campaign or a TOML file. Every cell is checked before any is run.

    `effort` and `seed` replace the file's own, but not those that a cell sets for itself.
    """
    own = fspath(campaign).lower().endswith(".toml")
    if not own and fspath(campaign) not in built_in():
        raise unknown_name("campaign", fspath(campaign), [*built_in(), "FILE.toml"])
    path = Path(campaign) if own else built_in()[fspath(campaign)]
    with explaining(str(path), _Document):
        document = _Document.model_validate(read_toml(path))
    shared = {"kind": "ceiling", "effort": document.effort, "seed": document.seed}
    shared |= document.defaults
    shared |= {} if effort is None else {"effort": Effort(effort)}
    shared |= {} if seed is None else {"seed": seed}

    home = path.parent.resolve()
    cells: list[Entry] = []
    with chdir(home):
        for number, table in enumerate(document.cell, 1):
            origin = f"{path}, cell {number}"
            cells += _entries(_overlaid(shared, table), origin, MAX_CELLS - len(cells))
    # Some file systems ignore case.
    name, count = Counter(cell.name.lower() for cell in cells).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: {count} cells are called {name!r}. Give each its own `name`.")
    return Plan(
        name=path.stem,
        title=document.title or path.stem,
        about=" ".join(document.about.split()),
        home=str(home) if own else None,
        cells=cells,
    )


def _entries(table: dict[str, Any], origin: str, room: int) -> Iterator[Entry]:
    """The cells of one `[[cell]]` table: one for each point of its sweep."""
    with explaining(origin, _Labels):
        labels = _Labels(**{key: table.pop(key) for key in _Labels.model_fields if key in table})
    if str(table["kind"]) not in TASKS:
        raise unknown_name(f"kind in {origin},", str(table["kind"]), TASKS)
    schema, axes = TASKS[table["kind"]], dict(_axes(labels.sweep, origin))
    if math.prod(map(len, axes.values())) > room:
        raise InputError(f"{origin}: the campaign is past the limit of {MAX_CELLS:,} cells")
    subject = next(table[key] for key in ("noise", "case", "codec", "kind") if key in table)
    family = labels.name or _safe(Path(str(subject)).stem)
    for values in itertools.product(*axes.values()):
        point, fields = dict(zip(axes, values, strict=True)), table
        for keys, value in point.items():
            for key in reversed(keys):
                value = {key: value}
            fields = _overlaid(fields, value)
        name = ",".join([family, *(_safe(f"{keys[-1]}={value}") for keys, value in point.items())])
        if not re.fullmatch(_NAME, name):
            raise InputError(
                f"{origin}: {name!r} cannot name a file. Give a `name` that starts with a letter "
                "or a digit, and has at most 200 letters, digits and marks from _.,=+-"
            )
        if unknown := [key for key in fields if key not in schema.model_fields]:
            known = [*schema.model_fields, *_Labels.model_fields]
            raise unknown_name(f"key in {origin},", unknown[0], known)
        with explaining(origin, schema):
            task = schema.model_validate(fields)
        try:
            inputs = task.inputs()
        except InputError as error:
            raise InputError(f"{origin}: {error}", error.value) from error
        yield Entry(
            name=name,
            family=family,
            point={".".join(keys): value for keys, value in point.items()},
            task=task,
            inputs=inputs,
            published=labels.published,
        )


def _axes(sweep: dict[str, Any], origin: str) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """Each list in the nested table, with the keys that lead to it."""
    for key, values in sweep.items():
        keys = tuple(key.split("."))
        if isinstance(values, dict):
            yield from ((keys + rest, axis) for rest, axis in _axes(values, origin))
        elif isinstance(values, list) and values and all(isinstance(v, Setting) for v in values):
            yield keys, values
        else:
            raise InputError(f"{origin}: the sweep over {key} must be a list of numbers or texts")


def _overlaid(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    return under | {
        key: _overlaid(under[key], value)
        if isinstance(value, dict) and isinstance(under.get(key), dict)
        else value
        for key, value in over.items()
    }


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.=+-]", "_", text)

"""A ceiling in words and tables. The answer comes first, in the user's own units."""

from pyverify.core.estimate import Estimate
from pyverify.core.summary import Summary, Table
from pyverify.information.result import Ceiling, Cell
from pyverify.noise.evidence import Uses

_SOURCES = {"compact": "A point source (compact)", "extended": "A cluster-like source (extended)"}
_ETA = (
    "η is the matched filter's variance over the smallest that any unbiased estimator can have, "
    "so errors can be √η times smaller."
)
_TIME = {
    True: "This noise falls with observing time, so η is also a factor in observing time.",
    False: "Confusion does not fall with observing time, so no longer exposure buys that gain.",
    None: "It is also a factor in observing time if a longer exposure would lower this noise.",
}


def summarise(result: Ceiling, *, verbose: bool = True) -> Summary:
    """For each source: how small its error could be, and what to do. `verbose` adds the methods."""
    cells = result.cells
    parts: list[Table | str] = [" ".join(_answer(result, cell)) for cell in cells]
    advice = dict.fromkeys(cell.advice for cell in cells)
    parts += advice if len(advice) == 1 else [f"For {x.template}: {x.advice}" for x in cells]
    head = ("source", "ceiling η", "from")
    parts.append(Table(head, [row for cell in cells for row in _bracket(cell)]))
    gains = any(cell.verdict == "gain" for cell in cells)
    parts.append(f"{_ETA} {_TIME[result.integrates_down]}" if gains else _ETA)
    parts += dict.fromkeys(x.upper.assumes for x in cells if x.upper and x.upper.assumes)
    parts += dict.fromkeys(f"No upper bound is given. {x.withheld}" for x in cells if x.withheld)
    if verbose:
        parts.append(Table(("", *(cell.template for cell in cells)), _details(cells)))
    notes = [note for cell in cells for note in cell.notes]
    if result.read is not None:
        parts.append(result.read.table())
        notes = [*result.read.notes, *notes]
    title = f"Ceiling for {result.noise} ({result.effort} effort, seed {result.seed})"
    return Summary(title, parts, list(dict.fromkeys(notes)))


def _answer(result: Ceiling, cell: Cell) -> list[str]:
    sentences = [f"{_SOURCES.get(cell.template, cell.template)}: {_error(result, cell)}."]
    if cell.bands is not None:
        sentences.append(
            f"Joining the bands gains a factor of {cell.bands.gain:.2f} in variance over band "
            f"{cell.bands.best_band + 1}, which is the best alone."
        )
        if cell.bands.null_cost is not None:
            sentences.append(f"The null costs a factor of {cell.bands.null_cost:.2f}.")
    if cell.weight_map is not None and cell.weight_map.exceeds_one:
        sentences.append(
            "The depth is uneven, so a weight map alone makes that error "
            f"{_saving(cell.weight_map.value)} smaller. What follows is on top of that."
        )
    if cell.verdict == "gain":
        sentences += _gain(result, cell)
    return sentences


def _error(result: Ceiling, cell: Cell) -> str:
    relative = cell.sigma_mf_error / cell.sigma_mf

    def shown(value: float) -> str:
        return str(Estimate(value=value, error=value * relative)) if relative else f"{value:.4g}"

    if cell.sigma_peak is None:
        return f"the matched filter's error on its amplitude is {shown(cell.sigma_mf)}"
    unit = result.unit or "in the map's units"
    text = f"the matched filter's error on its peak is {shown(cell.sigma_peak)} {unit}"
    if cell.jansky is None:
        return text
    flux, name = _in_jansky(cell.sigma_peak * cell.jansky)
    return f"{text}, or {shown(flux)} {name} in flux"


def _gain(result: Ceiling, cell: Cell) -> list[str]:
    least = _saving(cell.lower.value)
    if cell.upper is None:
        saving = f"at least {least}"
    else:
        most = _saving(max(cell.upper.value, cell.lower.value))
        saving = least if most == least else f"{least} to {most}"
    if cell.uses is not None:
        return _who_gains(result, cell, cell.uses, saving)
    if cell.one_source is not None:
        return [
            f"A weighted stack of faint sources can have errors that are {saving} smaller.",
            f"One bright source gains {_saving(cell.one_source)}.",
        ]
    sentences = [f"A stack of faint sources can have errors that are {saving} smaller."]
    if "reweight" in cell.rungs and cell.rungs["reweight"].value - 1 > (cell.lower.value - 1) / 2:
        sentences.append(
            "Much of that comes from noise that differs between maps, so one bright source may "
            "gain far less."
        )
    return sentences


def _who_gains(result: Ceiling, cell: Cell, uses: Uses, saving: str) -> list[str]:
    peak = uses.stack_limit.value * (cell.sigma_peak or cell.sigma_mf)
    if cell.jansky is None:
        faint = f"with peaks under {_rounded(peak)} {result.unit}".strip()
    else:
        flux, name = _in_jansky(peak * cell.jansky)
        faint = f"under {_rounded(flux)} {name}"

    def gained(factor: Estimate) -> str:
        error = factor.error / factor.value**1.5 / 2
        return f"{100 * (1 - factor.value**-0.5):.0f} ± {max(1, round(100 * error))}%"

    habit = f"gives a stack {gained(uses.habit)}" if uses.habit.exceeds_one else "gains nothing"
    return [
        f"Stacks of sources {faint} can have errors that are {saving} smaller.",
        f"A single source gains {gained(uses.one_source)}.",
        f"Subtracting point sources over {uses.habit_threshold:g}σ and filtering again {habit}.",
    ]


def _saving(factor: float) -> str:
    """A gain in variance as the share by which an error shrinks."""
    share = 1 - factor**-0.5
    return f"{share:.0%}" if share > 0.095 else f"{share:.1%}"


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):g}"


def _in_jansky(flux: float) -> tuple[float, str]:
    if flux < 1e-4:
        return flux * 1e6, "µJy"
    return (flux * 1e3, "mJy") if flux < 1 else (flux, "Jy")


def _bracket(cell: Cell) -> list[tuple[str, ...]]:
    if cell.exact:
        return [(cell.template, f"= {cell.lower}", cell.lower.method)]
    upper = (f"≤ {cell.upper}", cell.upper.method) if cell.upper else ("", "no upper bound known")
    return [(cell.template, f"≥ {cell.lower}", cell.lower.method), ("", *upper)]


def _details(cells: list[Cell]) -> list[list[str]]:
    columns = [_facts(cell) for cell in cells]
    labels = dict.fromkeys(label for column in columns for label in column)
    return [[label, *(column.get(label, "") for column in columns)] for label in labels]


def _facts(cell: Cell) -> dict[str, str]:
    facts: dict[str, object] = {
        "filter's error on the template's amplitude": Estimate(
            value=cell.sigma_mf, error=cell.sigma_mf_error
        )
    }
    facts |= {f"η reached by the {name} rung": rung for name, rung in cell.rungs.items()}
    if cell.rungs:
        facts["simplest estimator that helps"] = cell.first_rung or "none"
    facts["gain of a weight map"] = cell.weight_map or (cell.channels and cell.channels.weight_map)
    facts["gain for one source"] = cell.uses.one_source if cell.uses else cell.one_source
    if cell.uses:
        facts["gain from subtracting point sources"] = cell.uses.habit
        facts["a faint source's limit, in filter errors"] = cell.uses.stack_limit
    facts["η if each map's spectrum were known"] = cell.well_inferable
    if cell.channels:
        facts["variance of the noise's level between maps"] = cell.channels.coherent
        facts["variance of its spectrum's shape"] = cell.channels.incoherent
    if cell.events:
        facts["η if every source or artifact were known"] = cell.complete_data
        facts["their share of the noise's power"] = cell.events.structured_share
        facts["signal to noise of a typical one"] = cell.events.significance
        facts["η − 1 from skewness and kurtosis alone"] = cell.events.weak_excess
    return {
        label: f"{round(value, 9):.4g}" if isinstance(value, float) else str(value)
        for label, value in facts.items()
        if value is not None
    }

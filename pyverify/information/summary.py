"""A ceiling in words and tables."""

from pyverify.core.estimate import Estimate
from pyverify.core.summary import Summary, Table
from pyverify.information.result import Ceiling, Cell


def summarise(result: Ceiling) -> Summary:
    """The bracket for each template, what it means, and what to do."""
    cells = result.cells
    unit = result.unit or "map units"
    head = ("template", "σ_MF", f"σ_MF, unit peak ({unit})", "ceiling η", "method")
    parts: list[Table | str] = [Table(head, [row for cell in cells for row in _rows(cell)])]
    if details := _details(cells):
        parts.append(Table(("", *(cell.template for cell in cells)), details))
    for cell in cells:
        parts.append(f"{cell.template}: {' '.join([*_meaning(result, cell), cell.advice])}")
    notes = dict.fromkeys(note for cell in cells for note in cell.notes)
    title = f"Ceiling for {result.noise} ({result.effort} effort, seed {result.seed})"
    return Summary(title, parts, list(notes))


def _rows(cell: Cell) -> list[tuple[str, ...]]:
    relative = cell.sigma_mf_error / cell.sigma_mf
    sigmas = [
        "" if sigma is None else str(Estimate(value=sigma, error=sigma * relative))
        for sigma in (cell.sigma_mf, cell.sigma_peak)
    ]
    if cell.exact:
        return [(cell.template, *sigmas, f"= {cell.lower}", cell.lower.method)]
    upper = (f"≤ {cell.upper}", cell.upper.method) if cell.upper else ("", "no upper bound known")
    return [(cell.template, *sigmas, f"≥ {cell.lower}", cell.lower.method), ("", "", "", *upper)]


def _details(cells: list[Cell]) -> list[list[str]]:
    columns = [_facts(cell) for cell in cells]
    labels = dict.fromkeys(label for column in columns for label in column)
    return [[label, *(column.get(label, "") for column in columns)] for label in labels]


def _facts(cell: Cell) -> dict[str, str]:
    facts: dict[str, object] = {f"{name} rung": rung for name, rung in cell.rungs.items()}
    if cell.rungs:
        facts["first rung that moves"] = cell.first_rung or "none"
    facts["a weight map alone"] = cell.weight_map or (cell.channels and cell.channels.weight_map)
    facts["one bright source"] = cell.one_source
    facts["well-inferable bound"] = cell.well_inferable
    if cell.channels:
        facts["coherent channel"] = cell.channels.coherent
        facts["incoherent channel"] = cell.channels.incoherent
    if cell.events:
        facts["complete-data bound"] = cell.complete_data
        facts["events' share of the power"] = cell.events.structured_share
        facts["S/N of one event"] = cell.events.significance
        facts["η − 1, weak expansion"] = cell.events.weak_excess
    return {
        label: f"{round(value, 9):.4g}" if isinstance(value, float) else str(value)
        for label, value in facts.items()
        if value is not None
    }


def _meaning(result: Ceiling, cell: Cell) -> list[str]:
    sentences = []
    if cell.weight_map is not None and cell.weight_map.exceeds_one:
        sentences.append(
            f"The depth is uneven: a weight map alone gains {cell.weight_map}, "
            "and η is on top of that."
        )
    if cell.verdict != "gain":
        return sentences
    factor = f"{'' if cell.exact else 'at least '}{cell.lower.value:.2f}"
    if cell.one_source is not None:
        subject = "Faint sources in a weighted stack gain"
    else:
        subject = "The noise leaves room for"
    time = {
        True: "in variance, and so in observing time.",
        False: "in variance. Confusion does not integrate down, so no observing time buys that.",
        None: "in variance, which is observing time only if this noise integrates down.",
    }[result.integrates_down]
    sentences.append(f"{subject} a factor of {factor} {time}")
    if cell.one_source is not None:
        sentences.append(f"One bright source gains only {cell.one_source:.2f}.")
    elif "reweight" in cell.rungs and cell.rungs["reweight"].value - 1 > (cell.lower.value - 1) / 2:
        sentences.append(
            "Much of it comes from noise that differs between maps, so it applies to faint sources "
            "in a weighted stack; one bright source may gain far less."
        )
    return sentences

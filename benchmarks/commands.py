"""Every command and Python entry point, on small and large inputs, as a Markdown table.

`python -m benchmarks.commands WORD...` runs the rows whose names hold one of the words. No input
has the shape of a built-in model. The columns are in docs/performance.md.
"""

import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

import pyverify
from benchmarks import plain
from benchmarks.observe import banded_operator
from benchmarks.timing import run_command, run_python

SHAPES = {"small": (48, 70), "large": (300, 210)}
SCENE = "--template compact --beam 5px"
TWICE = """
import shutil, time
start = time.perf_counter()
from pyverify import {name}
for _ in range(2):
    shutil.rmtree("out", ignore_errors=True)
    {call}
    print(time.perf_counter() - start)
    start = time.perf_counter()
"""


@dataclass(frozen=True)
class Job:
    """`baseline` is a call into `benchmarks.plain`, and is timed unless it returns its seconds."""

    name: str
    command: str | None
    call: str | None
    baseline: str | None = None
    compiles: bool = False


def jobs():
    yield Job("`--help`", "--help", None)
    yield Job("`models`", "models", "models()")
    yield Job("`model`, from TOML", "models small.toml", "model('small.toml')")
    for size, count in (("small", 20), ("large", 1500)):
        ny, nx = SHAPES[size]
        yield Job(
            f"`simulate`, {count} maps of {ny} × {nx}",
            f"simulate {size}.toml -n {count} -o drawn.npy",
            f"simulate('{size}.toml', {count}, 'drawn.npy')",
            f"simulate({SHAPES[size]}, {count})",
            compiles=size == "small",
        )
        yield Job(
            f"`ceiling`, exact, {ny} × {nx}",
            f"ceiling {size}.toml",
            f"ceiling('{size}.toml')",
            f"paper_seconds({SHAPES[size]})",
        )
    yield Job("`ceiling --report`", "ceiling small.toml --report page.html", None)
    yield Job("`load_ceilings`", None, "load_ceilings('stored.json')")
    for file, label in (("few", "60 maps of 48 × 70"), ("survey", "one map of 1500 × 1100")):
        yield Job(
            f"`ceiling`, lower bound, {label}",
            f"ceiling {file}.npy --beam 5px --maps-only",
            f"ceiling('{file}.npy', beam='5px', maps_only=True)",
        )
    for file, label, rows in (("field", "420 × 380", 500), ("survey", "1500 × 1100", 20000)):
        maps, call = f"{file}.npy --beam 5px", f"'{file}.npy', '{file}.csv', beam='5px'"
        yield Job(
            f"`stack`, {label}, {rows} rows", f"stack {maps} --at {file}.csv", f"stack({call})"
        )
        yield Job(
            f"`measure`, {label}, {rows} rows",
            f"measure {maps} --at {file}.csv -o fluxes.csv",
            f"measure({call})",
        )
        yield Job(
            f"`measure --linear`, {label}, {rows} rows",
            f"measure {maps} --at {file}.csv -o fluxes.csv --linear",
            f"measure({call}, linear=True)",
        )
        yield Job(
            f"`filter`, {label}",
            f"filter {maps} -o filtered.fits",
            f"filter('{file}.npy', beam='5px')",
        )
        yield Job(
            f"`fit`, {label}",
            f"fit {maps} --pixel 4arcsec -o fitted.toml",
            f"fit('{file}.npy', beam='5px', pixel='4arcsec')",
        )
    for file, label in (("few", "60 maps of 48 × 70"), ("many", "4000 maps of 90 × 110")):
        yield Job(
            f"`train matched`, {label}",
            f"train matched --noise {file}.npy {SCENE} -o filter.safetensors",
            f"train('matched', '{file}.npy', 'compact', beam='5px')",
            f"fourier_filter('{file}.npy')",
        )
        yield Job(
            f"`certify`, {label}",
            f"certify {plain.__file__}:aperture --noise {file}.npy {SCENE}",
            f"certify('{plain.__file__}:aperture', '{file}.npy', 'compact', beam='5px')",
            f"certify('{file}.npy')",
        )
    for kind in ("score", "resnet"):
        yield Job(
            f"`train {kind}`, quick, 48 × 70",
            f"train {kind} --noise small.toml --template compact --effort quick -o net.safetensors",
            f"train('{kind}', 'small.toml', 'compact', effort='quick')",
        )
    yield Job("`load_estimator`", None, "load_estimator('stored.safetensors')")
    yield Job(
        "`register`, 48 × 70",
        "register --noise small.toml --template compact -o plan.json",
        "register('small.toml', 'compact', f'{start}.json')",
    )
    for file, label in (("narrow", "330 × 97"), ("wide", "7000 × 2100")):
        yield Job(
            f"`observe`, dense {label}",
            f"observe {file}.npy --noise 0.01",
            f"observe('{file}.npy', noise=0.01)",
            f"observe('{file}.npy')",
            compiles=file == "narrow",
        )
    yield Job(
        "`observe`, banded 41000 × 17000",
        "observe band.npz --noise 0.01",
        "observe('band.npz', noise=0.01)",
    )
    yield Job(
        "`check_certificate`, 330 × 97", "prove --certificate proof", "check_certificate('proof')"
    )
    yield Job("`prove`, already built", "prove", "prove()")
    yield Job("`battery --only N3`", "battery --only N3", "run_battery(only=['N3'])")
    yield Job("`campaign list`", "campaign list", None)
    yield Job(
        "`campaign run`, 12 exact cells",
        "campaign run sweep.toml -o out",
        "run_campaign('sweep.toml', 'out')",
    )
    yield Job(
        "`campaign run`, all done",
        "campaign run sweep.toml -o done",
        "run_campaign('sweep.toml', 'done')",
    )
    yield Job("`campaign report`", "campaign report done", None)
    yield Job("`campaign audit`, battery kept", "campaign audit done", "audit_campaign('done')")


def write_inputs(folder):
    rng = np.random.default_rng(0)
    for size, shape in SHAPES.items():
        (folder / f"{size}.toml").write_text(f'base = "tilt"\nshape = {list(shape)}')
    floors = np.geomspace(0.1, 2, 12).round(2).tolist()
    (folder / "sweep.toml").write_text(
        f'[[cell]]\nnoise = "small.toml"\nsweep.model.floor = {floors}'
    )
    for file, count, shape in (
        ("few", 60, (48, 70)),
        ("many", 4000, (90, 110)),
        ("field", 1, (420, 380)),
        ("survey", 1, (1500, 1100)),
    ):
        np.save(folder / file, pyverify.model("confusion", shape=shape).draw(count))
    for file, rows, sides in (("field", 500, (380, 420)), ("survey", 20000, (1100, 1500))):
        places = rng.uniform(20, np.subtract(sides, 20), (rows, 2))
        np.savetxt(folder / f"{file}.csv", places, "%.2f", ",", header="x,y", comments="")
    np.save(folder / "narrow", rng.standard_normal((330, 97)))
    np.save(folder / "wide", rng.standard_normal((7000, 2100)))
    sparse.save_npz(folder / "band", banded_operator(rng, 41000, 17000, 20))
    (folder / "stored.json").write_text(pyverify.ceiling("tilt").model_dump_json())
    pyverify.train("matched", "tilt", "compact", output=folder / "stored.safetensors")


# Each is run once, untimed, before the first job that has its word in its name.
PREPARATIONS = {
    "`stack`": "stack field.npy --beam 5px --at field.csv",
    "`measure`": "measure field.npy --beam 5px --at field.csv -o fluxes.csv",
    "certificate": "observe narrow.npy --noise 0.01 --certificate proof",
    "`prove`": "prove",
    "`observe`": "observe narrow.npy --noise 0.01",
    "banded": "observe band.npz --noise 0.01",
    "campaign": "campaign run sweep.toml -o done",
    "audit": "campaign audit done",
}


def row(job, folder):
    def command(line, **environment):
        shutil.rmtree(folder / "out", ignore_errors=True)
        return run_command(*line.split(), folder=folder, **environment).seconds

    def python(code):
        return run_python("-c", code, folder=folder, PYTHONPATH=str(Path(__file__).parents[1]))

    for word in [word for word in PREPARATIONS if word in job.name]:
        command(PREPARATIONS.pop(word))
    cold = warm = baseline = None
    if job.call:
        cold, warm = map(
            float,
            python(TWICE.format(name=job.call.partition("(")[0], call=job.call)).output.split(),
        )
    with tempfile.TemporaryDirectory() as empty:
        first = command(job.command, NUMBA_CACHE_DIR=empty) if job.compiles else None
    whole = job.command and command(job.command)
    if job.baseline:
        run = python(f"from benchmarks.plain import *; print({job.baseline})")
        baseline = float(run.output) if "_seconds(" in job.baseline else run.seconds
    times = (
        "" if x is None else f"{x:.3g}" if x < 100 else f"{x:.0f}"
        for x in (first, whole, cold, warm, baseline)
    )
    return [job.name, *times, "" if baseline is None else f"{float(f'{baseline / whole:.2g}'):g}"]


def main(words=()):
    print("| Job | First run | Command | Python, cold | Python, warm | Baseline | Speed ratio |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        for job in jobs():
            if not words or any(word in job.name for word in words):
                print("|", " | ".join(row(job, Path(folder))), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

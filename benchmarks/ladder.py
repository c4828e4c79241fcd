"""The ladder and the chains through the command: values, wall time and peak memory.

`python -m benchmarks.ladder [--against CHECKOUT] [NAME...]` runs the cases, each also with the code
in another checkout. Real maps are read from the folder that PYVERIFY_TEST_DATA names.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits

import pyverify
from benchmarks.timing import run_command
from pyverify import Estimate

MODELS = ("confusion", "confusion-beam", "tilt", "orientation", "pca-leakage", "red-white")
REAL = {
    "herschel": ("NGC5584_SPIRE_250.fits.gz", "18arcsec"),
    "2mass": ("gc_2mass_k.fits.gz", "1.5px"),
}


def elliptical_beam():
    y, x = np.indices((41, 41)) - 20
    along, across = (x + y) / np.sqrt(2), (x - y) / np.sqrt(2)
    return np.exp(-4 * np.log(2) * ((along / 7) ** 2 + (across / 3) ** 2))


FIELDS = {
    "survey": ("confusion", 2600, "5px", 1),
    "narrow-beam": ("confusion", 700, "2px", 1),
    "wide-beam": ("confusion", 700, "12px", 1),
    "elliptical-beam": ("confusion", 700, elliptical_beam(), 1),
    "negative-sources": ("confusion", 700, "5px", -1),
    "glitches": ("glitches", 700, "5px", 1),
}
CASES = (*REAL, *FIELDS, *MODELS, "bracket")


def arguments(name, folder):
    """The command's arguments for a case. A simulated field is cut from a larger periodic one."""
    if name == "bracket":
        return ["confusion"]
    if name in MODELS:
        return [name, "--maps-only"]
    if name in REAL:
        file, beam = REAL[name]
        return [Path(os.environ["PYVERIFY_TEST_DATA"]) / file, "--beam", beam, "--maps-only"]
    noise, side, beam, sign = FIELDS[name]
    if isinstance(beam, np.ndarray):
        header = fits.Header({"CDELT1": 4 / 3600, "CDELT2": 4 / 3600})
        fits.writeto(folder / "beam.fits", beam, header, overwrite=True)
        beam = folder / "beam.fits"
    changes = {"events": {"glitches": {"count": 25 * (side // 128) ** 2}}} if "gl" in noise else {}
    model = pyverify.model(noise, shape=(side + 40,) * 2, beam=beam, pixel=4, **changes)
    np.save(folder / "map.npy", sign * model.draw(1)[0, :side, :side].astype(np.float32))
    return [folder / "map.npy", "--beam", beam, "--pixel", "4arcsec", "--maps-only"]


def show(label, run):
    print(f"{label}: {run}")
    for cell in run.json["cells"]:
        values = {"lower": cell["lower"], "upper": cell["upper"], **cell["rungs"]}
        shown = (
            f"{k} {Estimate(value=v['value'], error=v['error'])}" for k, v in values.items() if v
        )
        print(f"  {cell['template']}: {', '.join(shown)}", flush=True)


def main(names=(), against=None):
    for name in names or CASES:
        if name in REAL and "PYVERIFY_TEST_DATA" not in os.environ:
            continue
        with tempfile.TemporaryDirectory() as folder:
            command = ["ceiling", *arguments(name, Path(folder)), "--json"]
            show(name, run := run_command(*command))
            if against:
                other = run_command(*command, folder=against, PYTHONPATH=against)
                show(f"{name}, other checkout, {other.seconds / run.seconds:.1f} times", other)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--against")
    main(**vars(parser.parse_args()))

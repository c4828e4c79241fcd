"""Writing maps to a FITS file, with their sky coordinates."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyverify import __version__
from pyverify.core.errors import InputError
from pyverify.core.output import check_writable, replacing
from pyverify.core.types import Floats


def check_image_destination(path: Path) -> None:
    """Refuse a name that is not a FITS file's, or that cannot be written."""
    if not path.name.lower().endswith((".fits", ".fit", ".fits.gz")):
        raise InputError(f"maps are written as FITS, so {path} must end in .fits", path)
    check_writable(path)


def write_images(
    path: Path,
    planes: Mapping[str, tuple[Floats, str]],
    wcs: Any,
    cards: Mapping[str, str | float | None],
) -> None:
    """An image for each name, from its values and its unit. The first is the primary one."""
    from astropy.io import fits

    check_image_destination(path)
    units = fits.HDUList()
    for name, (values, unit) in planes.items():
        header = fits.Header() if wcs is None else wcs.to_header(relax=True)
        own = {"EXTNAME": name, "BUNIT": unit or None, "CREATOR": f"pyverify {__version__}"}
        for key, value in (own | dict(cards)).items():
            if value is not None:
                header[key] = ascii(value)[1:-1] if isinstance(value, str) else value
        units.append((fits.ImageHDU if len(units) else fits.PrimaryHDU)(values, header))
    with replacing(path) as scratch:
        units.writeto(scratch)

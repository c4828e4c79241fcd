"""A user's estimator from `FILE.py:NAME`. This runs the file, as importing it would."""

import sys
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from typing import Any, cast

from pyverify.core.errors import InputError, unknown_name
from pyverify.core.output import note_input


def load_callable(path: Path, name: str) -> Callable[..., Any]:
    """The object with that name. The file can import its neighbours."""
    spec = spec_from_file_location(f"pyverify_user_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"no such file: {path}", path)
    if not name:
        raise InputError(f"name the estimator in {path}, as {path}:NAME", path)
    note_input(path)
    module = sys.modules[spec.name] = module_from_spec(spec)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"importing {path} raised {type(error).__name__}: {error}") from error
    try:
        found = attrgetter(name)(module)
    except AttributeError:
        names = [key for key, value in vars(module).items() if callable(value)]
        raise unknown_name(f"estimator in {path},", name, names) from None
    if isinstance(found, type) or not callable(found):
        raise InputError(f"{name} in {path} must be a function or an instance that can be called")
    return cast(Callable[..., Any], found)

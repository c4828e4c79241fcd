"""An estimator as users give it: a callable, a saved file, `FILE.py:NAME`, or a table."""

import re
from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from pyverify.core.errors import InputError
from pyverify.data.callables import load_callable
from pyverify.data.tables import TABLE_ENDINGS, read_columns
from pyverify.estimators.base import Estimator
from pyverify.estimators.base import load_estimator
from pyverify.estimators.certification.table import COLUMNS, Predictions
from pyverify.estimators.certification.trial import Function

EstimatorLike = Function | str | PathLike[str] | Mapping[str, ArrayLike]


def resolve_estimator(estimator: Any, device: str | None) -> tuple[str, Function | Predictions]:
    """A name to show, and the function or the table."""
    if isinstance(estimator, str | PathLike):
        text = fspath(estimator)
        if code := re.fullmatch(r"(.+\.py)(?::([\w.]*))?", text):
            return text, load_callable(Path(code[1]), code[2] or "")
        if text.lower().endswith(TABLE_ENDINGS):
            return text, Predictions.of(read_columns(Path(text), COLUMNS), text)
        return text, load_estimator(text, device=device)
    if isinstance(estimator, Estimator):
        return estimator.card.kind, estimator
    if callable(estimator):
        return getattr(estimator, "__name__", type(estimator).__name__), estimator
    if hasattr(estimator, "keys"):
        return "the table", Predictions.of(estimator, "the table")
    raise InputError(
        f"an estimator is a callable, a file or a table, not {type(estimator).__name__}"
    )

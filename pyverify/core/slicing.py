"""Reading part of an array that may be too large to squeeze, as it is still in its file."""

from typing import Any


def squeezed_part(data: Any, index: int, rows: slice, columns: slice) -> Any:
    """`data.squeeze()[index, rows, columns]`. A single map needs no `index`, and ignores it."""
    picks = [index, rows, columns]
    return data[tuple([picks.pop() if n > 1 else 0 for n in data.shape[::-1]][::-1])]

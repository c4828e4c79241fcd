"""Small pieces of a sparse instrument, each of which can vouch for its own coefficients.

Leaving out sensors only loses information. So a coefficient that the sensors near it measure stays
measured whatever happens to the others, and a lost sensor casts doubt only on its surroundings.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pyverify.core.types import Integers
from pyverify.observability.inputs import Matrix
from pyverify.observability.windows import TooCoupledError, Windows, sparse_windows

_LARGEST_CORE = 32
# An operator whose patches overlap more than this is not local, and gains nothing from them.
_MOST_OVERLAP = 12
_ALWAYS_AFFORDABLE = 300_000


@dataclass(frozen=True)
class Patches:
    """All patches side by side, as one block-diagonal instrument.

    Attributes:
        home: The patch that vouches for each coefficient.
        members: A (patch, sensor) CSR array. `windows` has a row for each of its entries.
        source: The coefficient behind each column of `windows`.
        place: The column of `windows` that stands for each coefficient in its home.
        windows: The rows of all patches.
    """

    home: Integers
    members: Matrix
    source: Integers
    place: Integers
    windows: Windows


def cut_patches(rows: Matrix) -> Patches | None:
    """Cut up J, a CSR array with a row for each sensor. None if it is not local.

    A patch has a core of neighbouring coefficients, the sensors that see the core and, unless
    patches would then overlap too much, the sensors that see any coefficient which those see.
    """
    count = rows.shape[1]
    sees = rows != 0
    budget = max(_MOST_OVERLAP * sees.nnz, _ALWAYS_AFFORDABLE)
    reach = np.diff(sees.indptr).astype(np.int64)
    if reach @ reach > _LARGEST_CORE * budget:
        return None
    neighbours = (sees.T @ sees).tocsr()
    home = _cores(neighbours, min(math.isqrt(count) // 2 + 1, _LARGEST_CORE))
    cores = sparse.csr_array((np.ones(count, dtype=bool), (home, np.arange(count))))
    for watched in (cores @ neighbours, cores):
        if (watched @ sees.sum(axis=0)).sum() <= budget:
            members = (watched @ sees.T).tocsr()
            if reach[members.indices].sum() <= budget:
                break
    else:
        return None

    copies = rows[members.indices]
    patch = members.tocoo().row.astype(np.int64)
    keys = np.repeat(patch, np.diff(copies.indptr)) * count + copies.indices
    own_keys = home * count + np.arange(count)
    distinct, column = np.unique(np.concatenate([own_keys, keys]), return_inverse=True)
    shape = (members.nnz, distinct.size)
    side_by_side = sparse.csr_array((copies.data, column[count:], copies.indptr), shape)
    try:
        windows = sparse_windows(side_by_side)
    except TooCoupledError:
        return None
    return Patches(home, members, distinct % count, column[:count], windows)


def _cores(neighbours: Matrix, size: int) -> Integers:
    """Label the coefficients in connected groups of up to `size`, grown breadth first."""
    home = np.full(neighbours.shape[0], -1)
    label = 0
    for seed in range(home.size):
        if home[seed] >= 0:
            continue
        home[seed] = label
        core = [seed]
        for member in core:
            near = neighbours.indices[neighbours.indptr[member] : neighbours.indptr[member + 1]]
            free = near[home[near] < 0][: size - len(core)]
            home[free] = label
            core.extend(free)
            if len(core) == size:
                break
        label += 1
    return home

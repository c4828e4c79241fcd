"""The compiled checker accepts just the true claims about an instrument that Python wrote out."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from properties.operators import cases, generators, rank_deficient_operators
from properties.theorems import mirrors
from pyverify.proofs.certificate import check_certificate, write_certificate
from pyverify.proofs.encoding import line
from pyverify.proofs.manifest import CLAIMS


@mirrors("checker_is_sound", "null_vector_is_unseen")
@given(rank_deficient_operators(), st.data(), generators)
def test_of_every_possible_claim_only_the_true_ones_are_accepted(deficient, data, rng):
    operator, null = deficient[0][:60], deficient[1]
    case = data.draw(cases(st.just(operator), kinds=["linear"]))
    live, options, count = np.isfinite(case.frame()), case.options, len(null)
    responses = options["step"] * np.linalg.norm((operator.T / options["noise"])[:, live], axis=1)
    combinations = [
        null,
        null + rng.choice([-1, 1]) * np.eye(count, dtype=int)[rng.integers(count)],
    ]

    claims = [line(word, [j]) for word in ("blind", "responds", "silent") for j in range(count)]
    for weights in filter(np.any, combinations):
        claims.append(
            line("unseen", [int(x) for j in np.flatnonzero(weights) for x in (j, weights[j])])
        )
    with TemporaryDirectory() as scratch:
        write_certificate(scratch, case.exact()).require()
        Path(scratch, CLAIMS).write_text("".join(claims))
        check = check_certificate(scratch)

    assert not check.accepted
    assert list(check.blind) == list(np.flatnonzero(~operator.any(axis=0)))
    assert list(check.responds) == list(np.flatnonzero(responses >= options["threshold"]))
    assert list(check.silent) == list(np.flatnonzero(responses < options["threshold"]))
    assert check.unseen == sum(v.any() and not (operator @ v).any() for v in combinations)

import PyVerify.Information.Ceiling

/-! The bound under a null, for an estimator that does not meet the null.

Rejected with: `grind` failed
Refuted by: PyVerify.nulled_bound_needs_the_null
-/

open PyVerify

theorem broken {Ω K : Type} [OrderedField K] (N other : Noise Ω K) (f : Ω → K)
    (same : other.toExpectation = N.toExpectation) (hf : N.L2 f) :
    N.slope f ^ 2 ≤ N.variance f * N.nulled other :=
  (null_never_raises_information N same hf (by grind)).1

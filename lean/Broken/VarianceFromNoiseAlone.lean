import PyVerify.Observability.Resolution

/-! A bound on a variance that leaves out what the estimator misses.

Rejected with: Type mismatch
Refuted by: PyVerify.variance_needs_what_is_missed
-/

open PyVerify

theorem broken {K : Type} [OrderedField K] (P : Inversion K) (j : Nat) (proper : P.Proper)
    (inside : j < P.size) (w : Nat → K) :
    P.VarianceAtMost j (P.power w) :=
  variance_le_error proper inside w

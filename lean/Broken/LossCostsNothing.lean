import PyVerify.Observability.Resolution

/-! The bound for lost sensors, without its factor 1/(1 − h).

Rejected with: Type mismatch
Refuted by: PyVerify.loss_can_raise_variance
-/

open PyVerify

theorem broken {K : Type} [OrderedField K] (P : Inversion K) (j : Nat) (c : K) (lost : Nat → Bool)
    (bound : P.VarianceAtMost j c) :
    (P.without lost).VarianceAtMost j c :=
  lost_sensors_bound bound

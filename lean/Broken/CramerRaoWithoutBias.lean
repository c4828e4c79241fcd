import PyVerify.Information.Ceiling

/-! Cramér–Rao, without the slope of the bias.

Rejected with: Type mismatch
Refuted by: PyVerify.shrinkage_beats_unbiased_bound
-/

open PyVerify

theorem broken {Ω K : Type} [OrderedField K] (N : Noise Ω K) (f : Ω → K) (hf : N.L2 f) :
    1 ≤ N.variance f * N.information :=
  cramer_rao N hf

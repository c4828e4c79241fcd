import PyVerify.Information.Ceiling

/-! Stam's inequality, reversed.

Rejected with: `grind` failed
Refuted by: PyVerify.ceiling_can_exceed_one
-/

open PyVerify

theorem broken {Ω K : Type} [OrderedField K] (N : Noise Ω K) (filter : Ω → K)
    (unbiased : N.Unbiased filter) :
    N.ceiling filter ≤ 1 := by
  have := cramer_rao N unbiased.l2
  rw [unbiased.unit_slope] at this
  grind [Noise.ceiling]

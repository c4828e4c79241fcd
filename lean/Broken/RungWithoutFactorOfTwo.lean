import PyVerify.Information.Ceiling

/-! The top rung, without its factor of 2.

Rejected with: `grind` failed
Refuted by: PyVerify.rung_needs_factor_of_two
-/

open PyVerify

theorem broken {Ω K : Type} [OrderedField K] (N : Noise Ω K) (regular : N.Regular N.score) :
    N.slope N.score - N.inner N.score N.score = N.information := by
  rw [← N.stein regular, Noise.information]
  grind

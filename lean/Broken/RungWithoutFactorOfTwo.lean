import PyVerify.Information.Ceiling

/-! The top rung, without its factor of 2.

Rejected with: `grind` failed
Refuted by: PyVerify.rung_needs_factor_of_two
-/

open PyVerify

theorem broken {Ω K : Type} [OrderedField K] (N : Noise Ω K) :
    N.slope N.score - N.inner N.score N.score = N.information := by
  rw [← stein N N.l2_score, Noise.information]
  grind

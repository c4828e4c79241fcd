import PyVerify.Information.FiniteShifts

/-! The ladder's bound, without the allowance for its step.

Rejected with: `grind` failed
Refuted by: PyVerify.finite_rung_needs_its_allowance
-/

open PyVerify

theorem broken {W Ω K : Type} [OrderedField K] (P : Probing W Ω K) (f s : Ω → K)
    (score : P.IsScore s) (tame : P.Tame f) :
    P.rung f ≤ P.paired s s := by
  have := finite_rung_le_information P score tame
  grind

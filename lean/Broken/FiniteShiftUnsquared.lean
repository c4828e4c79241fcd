import PyVerify.Information.FiniteShifts

/-! Hammersley–Chapman–Robbins, without the square.

Rejected with: Type mismatch
Refuted by: PyVerify.finite_shift_needs_its_square
-/

open PyVerify

theorem broken {Ω K : Type} [OrderedField K] (S : Shifts Ω K) (f : Ω → K) (hf : S.L2 f) (A : K) :
    S.shifted f A - S.mean f ≤ S.variance f * S.variance (S.ratio A) :=
  hammersley_chapman_robbins S hf A

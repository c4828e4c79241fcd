import PyVerify.Observability.Measurement

/-! The sign ambiguity of intensities, claimed for a linear measurement.

Rejected with: Type mismatch
Refuted by: PyVerify.linear_shows_sign
-/

open PyVerify

theorem broken {K : Type} [Lean.Grind.CommRing K] (size : Nat) (A : Nat → Nat → K)
    (x noise : Nat → K) :
    measurement .linear size A (fun j => -x j) noise = measurement .linear size A x noise :=
  intensity_hides_sign A x noise

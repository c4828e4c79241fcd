import PyVerify.Information.Processing

/-! A second band, claimed never to raise the information.

Rejected with: Type mismatch
Refuted by: PyVerify.second_band_can_help
-/

open PyVerify

theorem broken {Ω Ω' K : Type} [OrderedField K] (first : Noise Ω K) (both : Noise (Ω × Ω') K)
    (marginal : Processing both first Prod.fst) :
    both.information ≤ first.information :=
  adding_band_never_lowers_information marginal

import PyVerify.Information.Processing

/-! Processing, claimed to keep all the information.

Rejected with: `grind` failed
Refuted by: PyVerify.processing_can_lose_information
-/

open PyVerify

theorem broken {Ω Ω' K : Type} [OrderedField K] (before : Noise Ω K) (after : Noise Ω' K)
    (step : Ω → Ω') (processed : Processing before after step) :
    after.information = before.information := by
  have := processing_never_adds_information processed
  grind

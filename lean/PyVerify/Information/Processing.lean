import PyVerify.Information.Ceiling

/-! # Processing

A pipeline acts on source and noise alike. Whatever can be computed from its output can be computed
from its input, so it adds no information. A step that draws random numbers is covered too, with
its draw as a part of the input.
-/

namespace PyVerify
variable {Ω Ω' K : Type} [OrderedField K]

/-- At every amplitude, the law of `after` is that of `step` applied to `before`. -/
structure Processing (before : Noise Ω K) (after : Noise Ω' K) (step : Ω → Ω') : Prop where
  l2 {f} : after.L2 f → before.L2 fun ω => f (step ω)
  same_mean {f} : after.L1 f → before.mean (fun ω => f (step ω)) = after.mean f
  same_shift {f} A : after.L2 f → before.shifted (fun ω => f (step ω)) A = after.shifted f A

variable {before : Noise Ω K} {after : Noise Ω' K} {step : Ω → Ω'}

/-- A function of the output has the same slope as a function of the input. -/
theorem Processing.same_slope (processed : Processing before after step) {f : Ω' → K}
    (hf : after.L2 f) : before.slope (fun ω => f (step ω)) = after.slope f :=
  congrArg derivative (funext fun A => processed.same_shift A hf)

/-- **Processing never adds information.** Any function of the data, linear or not, holds at most
the information of the data. -/
theorem processing_never_adds_information (processed : Processing before after step) :
    after.information ≤ before.information := by
  -- The score of the output is a test function for the input.
  have bound := rung_le_information before (processed.l2 after.l2_score)
  rwa [Noise.rung, processed.same_slope after.l2_score, Expectation.inner,
    processed.same_mean (after.l1_mul after.l2_score after.l2_score), ← Expectation.inner,
    ← Noise.rung, rung_at_score] at bound

/-- **Adding a band never lowers the information.** Two bands together hold at least the information
of the first alone, whatever the noise and the source are in the second. -/
theorem adding_band_never_lowers_information {first : Noise Ω K} {both : Noise (Ω × Ω') K}
    (marginal : Processing both first Prod.fst) : first.information ≤ both.information :=
  processing_never_adds_information marginal

end PyVerify

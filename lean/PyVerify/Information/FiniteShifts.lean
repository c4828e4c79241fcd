import PyVerify.Information.Score

/-! # Bounds from finite shifts

The code takes differences, and no limits. These bounds are about the differences themselves, so
they need no smoothness of the noise or of the function.
-/

namespace PyVerify
variable {W Ω K : Type} [OrderedField K] {f s : Ω → K}

/-- **Hammersley–Chapman–Robbins.** If a source moves the mean of an estimator by Δ, then
Δ² ≤ V χ², where V is the variance without the source and χ² is that of the likelihood ratio. -/
theorem hammersley_chapman_robbins (S : Shifts Ω K) (hf : S.L2 f) (A : K) :
    (S.shifted f A - S.mean f) ^ 2 ≤ S.variance f * S.variance (S.ratio A) := by
  have ratio := S.l2_ratio A
  have bound := cauchy_schwarz S.toExpectation (S.l2_centred hf) (S.l2_centred ratio)
  have flat : S.mean (S.centred (S.ratio A)) = 0 := by
    rw [S.centred_eq, S.mean_linear _ _ (S.l1_of_l2 ratio) (S.l1_of_l2 (S.l2_const 1)),
      S.mean_const]
    grind
  rw [S.inner_centred hf (S.l2_centred ratio), flat, S.inner_comm f, S.inner_centred ratio hf,
    S.mean_ratio, S.inner_comm _ f] at bound
  simp only [Shifts.shifted, Expectation.variance]
  grind

/-- How the ladder probes a field. An outcome in `W` is a map `x` with a probe `ε`, and the field
is evaluated at `x + hε` and at `x - hε`. -/
structure Probing (W Ω K : Type) [OrderedField K] extends Expectation W K where
  /-- The step `h`. -/
  step : K
  /-- The map `x + hε`. -/
  above : W → Ω
  /-- The map `x - hε`. -/
  below : W → Ω
  /-- The part of the probe along the template, `τ·ε`. -/
  overlap : W → K
  step_ne_zero : step ≠ 0

namespace Probing
variable (P : Probing W Ω K)

/-- The mean of the two evaluations, which the ladder takes for the value of `f`. -/
def value (f : Ω → K) (w : W) : K := (f (P.above w) + f (P.below w)) / 2

/-- Their central difference, which it takes for the derivative along the probe. -/
def tangent (f : Ω → K) (w : W) : K := (f (P.above w) - f (P.below w)) / (2 * P.step)

/-- What the ladder computes: `2 E[(τ·ε) tangent] - E[value²]`. -/
def rung (f : Ω → K) : K :=
  2 * P.inner P.overlap (P.tangent f) - P.inner (P.value f) (P.value f)

/-- Both evaluations of `f` have a finite variance. -/
def Tame (f : Ω → K) : Prop := (P.L2 fun w => f (P.above w)) ∧ P.L2 fun w => f (P.below w)

/-- `E[f g]` over the maps at which the field is evaluated. -/
def paired (f g : Ω → K) : K :=
  (P.inner (fun w => f (P.above w)) (fun w => g (P.above w))
    + P.inner (fun w => f (P.below w)) fun w => g (P.below w)) / 2

/-- `s` is the score of the finite shifts: the difference of the two shifted laws over `2h`,
weighted by the overlap, as a density against their mean. Its mean square is their information. -/
def IsScore (s : Ω → K) : Prop :=
  P.Tame s ∧ ∀ f, P.Tame f → P.inner P.overlap (P.tangent f) = P.paired f s

/-- The mean square of the two evaluations is E[value²] + h² E[tangent²]. -/
theorem paired_self (tame : P.Tame f) : P.paired f f
    = P.inner (P.value f) (P.value f) + P.step ^ 2 * P.inner (P.tangent f) (P.tangent f) := by
  have nonzero := P.step_ne_zero
  have value : P.value f = fun w => 2⁻¹ * f (P.above w) + 2⁻¹ * f (P.below w) := by
    funext w
    grind [Probing.value]
  have tangent : P.tangent f
      = fun w => (2 * P.step)⁻¹ * f (P.above w) + -(2 * P.step)⁻¹ * f (P.below w) := by
    funext w
    grind [Probing.tangent]
  rw [value, tangent, P.inner_expand _ _ tame.1 tame.2, P.inner_expand _ _ tame.1 tame.2, paired]
  grind

end Probing

/-- **The ladder's finite differences give a bound.** The rung from central differences with the
step h exceeds the information of those finite shifts by at most h² E[tangent²]. -/
theorem finite_rung_le_information (P : Probing W Ω K) (score : P.IsScore s) (tame : P.Tame f) :
    P.rung f ≤ P.paired s s + P.step ^ 2 * P.inner (P.tangent f) (P.tangent f) := by
  have above := P.quadratic_nonneg 1 (-1) tame.1 score.1.1
  have below := P.quadratic_nonneg 1 (-1) tame.2 score.1.2
  have square := P.paired_self tame
  rw [Probing.rung, score.2 f tame]
  grind [Probing.paired]

end PyVerify

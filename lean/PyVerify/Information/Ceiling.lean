import PyVerify.Basic.Expectation

/-! # The ceiling

A map is `d = A τ + n`. Seen along one template `τ`, the noise has a score `τᵀs` with
`s = -∇ log p(n)`, an information `I = E[(τᵀs)²]`, and a ceiling `η = σ²_MF I`. Stein's identity is
the one fact about the score that the theorems use.
-/

namespace PyVerify

/-- Noise, seen along one template at one amplitude. An outcome in `Ω` is a map. -/
structure Noise (Ω K : Type) [OrderedField K] extends Expectation Ω K where
  /-- The score along the template, `τᵀs`. -/
  score : Ω → K
  /-- How fast the mean of `f` moves with the amplitude, `E[τ·∇f]`. It is `1 + g′` for an
  estimator with bias `g`. -/
  slope : (Ω → K) → K
  /-- The functions that are smooth and tame enough for Stein's identity. -/
  Regular : (Ω → K) → Prop
  l2_score : L2 score
  l2_of_regular {f} : Regular f → L2 f
  mean_score : mean score = 0
  /-- Stein's identity. -/
  stein {f} : Regular f → toExpectation.inner f score = slope f

variable {Ω K : Type} [OrderedField K] (N : Noise Ω K) {f filter : Ω → K}

/-- The Fisher information about the amplitude, `I`. -/
def Noise.information : K := N.inner N.score N.score

/-- `η = σ²_MF I`, where `σ²_MF` is the variance of `filter`. -/
def Noise.ceiling (filter : Ω → K) : K := N.variance filter * N.information

/-- The bound that a test function gives, `2 E[τ·∇f] - E[f²]`, in units of information. -/
def Noise.rung (f : Ω → K) : K := 2 * N.slope f - N.inner f f

/-- A regular estimator whose mean follows the amplitude. The matched filter is one. -/
structure Noise.Unbiased (filter : Ω → K) : Prop where
  regular : N.Regular filter
  unit_slope : N.slope filter = 1

/-- An estimator's covariance with the score is its slope. -/
theorem Noise.covariance_with_score (hf : N.Regular f) :
    N.inner (N.centred f) N.score = N.slope f := by
  rw [N.inner_centred (N.l2_of_regular hf) N.l2_score, N.stein hf, N.mean_score]
  grind

/-- **Cramér–Rao with bias.** An estimator with variance V and bias g has (1 + g′)² ≤ V I. -/
theorem cramer_rao (hf : N.Regular f) : N.slope f ^ 2 ≤ N.variance f * N.information := by
  rw [← N.covariance_with_score hf]
  exact cauchy_schwarz N.toExpectation (N.l2_centred (N.l2_of_regular hf)) N.l2_score

/-- No estimator's advantage over the matched filter, (1 + g′)² σ²_MF / V, exceeds η. -/
theorem advantage_le_ceiling (unbiased : N.Unbiased filter) (hf : N.Regular f) :
    N.slope f ^ 2 * N.variance filter ≤ N.ceiling filter * N.variance f := by
  have := mul_le_mul_left (N.variance_nonneg (N.l2_of_regular unbiased.regular)) (cramer_rao N hf)
  rw [Noise.ceiling]
  grind

/-- **Stam's inequality.** The ceiling is at least one: η ≥ 1. -/
theorem one_le_ceiling (unbiased : N.Unbiased filter) : 1 ≤ N.ceiling filter := by
  have := cramer_rao N unbiased.regular
  rw [unbiased.unit_slope] at this
  grind [Noise.ceiling]

/-- The part of the scaled score, `σ²_MF τᵀs`, that is not the centred filter. -/
def Noise.residual (filter : Ω → K) : Ω → K :=
  fun ω => N.variance filter * N.score ω - N.centred filter ω

/-- **The Gaussian case.** η = 1 exactly when the score is the matched filter over σ²_MF, in mean
square. That is so for Gaussian noise. -/
theorem ceiling_eq_one_iff (unbiased : N.Unbiased filter) :
    N.ceiling filter = 1 ↔ N.inner (N.residual filter) (N.residual filter) = 0 := by
  have noisy : N.variance filter ≠ 0 := by
    intro zero
    have := one_le_ceiling N unbiased
    rw [Noise.ceiling, zero] at this
    grind
  have split : N.residual filter
      = fun ω => -1 * N.centred filter ω + N.variance filter * N.score ω := by
    funext ω
    grind [Noise.residual]
  rw [split, N.inner_expand _ _ (N.l2_centred (N.l2_of_regular unbiased.regular)) N.l2_score,
    N.covariance_with_score unbiased.regular, unbiased.unit_slope, ← Expectation.variance,
    ← Noise.information, Noise.ceiling]
  grind

/-- **No rung exceeds the ceiling.** Any test function f has 2 E[τ·∇f] − E[f²] ≤ I. -/
theorem rung_le_information (hf : N.Regular f) : N.rung f ≤ N.information := by
  have := N.quadratic_nonneg 1 (-1) (N.l2_of_regular hf) N.l2_score
  rw [N.stein hf] at this
  grind [Noise.rung, Noise.information]

/-- **The score is the top rung.** With the score as the test function, the rung equals I. -/
theorem rung_at_score (regular : N.Regular N.score) : N.rung N.score = N.information := by
  rw [Noise.rung, ← N.stein regular, Noise.information]
  grind

end PyVerify

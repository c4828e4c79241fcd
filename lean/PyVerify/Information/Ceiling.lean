import PyVerify.Information.Score

/-! # The ceiling

Seen along one template `τ`, noise has an information `I` and a ceiling `η = σ²_MF I`. No estimator
gains more than `η` over the matched filter, and every test function gives a lower bound on it.
-/

namespace PyVerify

variable {Ω K : Type} [OrderedField K] (N : Noise Ω K) {f filter : Ω → K}

/-- `η = σ²_MF I`, where `σ²_MF` is the variance of `filter`. -/
def Noise.ceiling (filter : Ω → K) : K := N.variance filter * N.information

/-- The bound that a test function gives, `2 f′ - E[f²]`, in units of information. -/
noncomputable def Noise.rung (f : Ω → K) : K := 2 * N.slope f - N.inner f f

/-- An estimator of finite variance whose mean follows the amplitude, such as the matched filter. -/
structure Noise.Unbiased (filter : Ω → K) : Prop where
  l2 : N.L2 filter
  unit_slope : N.slope filter = 1

/-- An estimator's covariance with the score is its slope. -/
theorem Noise.covariance_with_score (hf : N.L2 f) :
    N.inner (N.centred f) N.score = N.slope f := by
  rw [N.inner_centred hf N.l2_score, stein N hf, N.mean_score]
  grind

/-- **Cramér–Rao with bias.** An estimator with variance V and bias g has (1 + g′)² ≤ V I. -/
theorem cramer_rao (hf : N.L2 f) : N.slope f ^ 2 ≤ N.variance f * N.information := by
  rw [← N.covariance_with_score hf]
  exact cauchy_schwarz N.toExpectation (N.l2_centred hf) N.l2_score

/-- No estimator's advantage over the matched filter, (1 + g′)² σ²_MF / V, exceeds η. -/
theorem advantage_le_ceiling (unbiased : N.Unbiased filter) (hf : N.L2 f) :
    N.slope f ^ 2 * N.variance filter ≤ N.ceiling filter * N.variance f := by
  have := mul_le_mul_left (N.variance_nonneg unbiased.l2) (cramer_rao N hf)
  rw [Noise.ceiling]
  grind

/-- **Stam's inequality.** The ceiling is at least one: η ≥ 1. -/
theorem one_le_ceiling (unbiased : N.Unbiased filter) : 1 ≤ N.ceiling filter := by
  have := cramer_rao N unbiased.l2
  rw [unbiased.unit_slope] at this
  grind [Noise.ceiling]

/-- The part of the scaled score, `σ²_MF τᵀs`, that is not the centred filter. -/
def Noise.residual (filter : Ω → K) : Ω → K :=
  fun ω => N.variance filter * N.score ω - N.centred filter ω

/-- **A linear score leaves nothing to gain.** η = 1 exactly when the score is the matched filter
over σ²_MF, in mean square. -/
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
  rw [split, N.inner_expand _ _ (N.l2_centred unbiased.l2) N.l2_score,
    N.covariance_with_score unbiased.l2, unbiased.unit_slope, ← Expectation.variance,
    ← Noise.information, Noise.ceiling]
  grind

/-- **No rung exceeds the ceiling.** Any test function f of finite variance has
2 f′ − E[f²] ≤ I, where f′ is the slope of its mean in the amplitude. -/
theorem rung_le_information (hf : N.L2 f) : N.rung f ≤ N.information := by
  have := N.quadratic_nonneg 1 (-1) hf N.l2_score
  rw [stein N hf] at this
  grind [Noise.rung, Noise.information]

/-- **The score is the top rung.** With the score as the test function, the rung equals I. -/
theorem rung_at_score : N.rung N.score = N.information := by
  rw [Noise.rung, ← stein N N.l2_score, Noise.information]
  grind

/-- `I_aa - I_ab² / I_bb`: the information on one source, where the amplitude of another is
unknown. `other` is the same noise, shifted by that other source. -/
def Noise.nulled (other : Noise Ω K) : K :=
  N.information - N.inner N.score other.score ^ 2 / other.information

/-- **A null never raises the information.** An estimator that does not respond to a second source
has (1 + g′)² ≤ V (I_aa − I_ab²/I_bb), and that bracket is at most I_aa. -/
theorem null_never_raises_information {other : Noise Ω K}
    (same : other.toExpectation = N.toExpectation) (hf : N.L2 f) (null : other.slope f = 0) :
    N.slope f ^ 2 ≤ N.variance f * N.nulled other ∧ N.nulled other ≤ N.information := by
  have l2 : N.L2 other.score := same ▸ other.l2_score
  have blind := other.covariance_with_score (same ▸ hf)
  -- The part of the score that the other source cannot mimic.
  have bound := cauchy_schwarz N.toExpectation (N.l2_centred hf)
    (N.l2_linear 1 (-(N.inner N.score other.score / other.information)) N.l2_score l2)
  rw [same, null] at blind
  rw [N.inner_expand _ _ N.l2_score l2, N.inner_comm (N.centred f),
    N.inner_linear _ _ N.l2_score l2 (N.l2_centred hf), N.inner_comm _ (N.centred f),
    N.inner_comm _ (N.centred f), N.covariance_with_score hf, blind] at bound
  have lost := div_nonneg (mul_self_nonneg (N.inner N.score other.score)) (N.inner_self_nonneg l2)
  simp only [Noise.nulled, Noise.information, Expectation.variance, same] at bound ⊢
  generalize N.inner other.score other.score = bb, N.inner N.score other.score = ab,
    N.inner N.score N.score = aa at *
  rw [show 1 * 1 * aa + 2 * 1 * -(ab / bb) * ab + -(ab / bb) * -(ab / bb) * bb = aa - ab ^ 2 / bb by
    by_cases bb = 0 <;> grind] at bound
  grind

end PyVerify

import PyVerify.Information.Chains
import PyVerify.Information.Latent

/-! # The whole ordering

The noise is a mixture over a latent `z`, and each of its components is a background with sources
`u` added. Noise with no latent, or no sources, takes a type with one element for it.
-/

namespace PyVerify
variable {Ω Z U V R K : Type} [OrderedField K]

/-- **The whole chain.** Every rung and every estimator's advantage ≤ η ≤ the well-inferable bound
≤ the complete-data bound. Also 1 ≤ η ≤ the two-chain bound, and the score's rung is η. -/
theorem information_ordering (N : Noise Ω K) {filter f : Ω → K} {background : K}
    (unbiased : N.Unbiased filter) (regular : N.Regular f) (latent : Mixture N Z)
    (sources : ∀ z, Mixture (latent.given z) U) (leaves : ∀ z, (sources z).Leaves background)
    (sampler : Sampler N V R) :
    let variance := N.variance filter
    let η := N.ceiling filter
    1 ≤ η ∧
    N.slope f ^ 2 * variance ≤ η * N.variance f ∧
    variance * N.rung f ≤ η ∧
    variance * N.rung N.score = η ∧
    η ≤ variance * sampler.product ∧
    η ≤ variance * latent.informed ∧
    variance * latent.informed ≤ variance * background := by
  have nonneg := N.variance_nonneg (N.l2_of_regular unbiased.regular)
  have informed_le : latent.informed ≤ background := by
    rw [← latent.prior.mean_const background]
    exact latent.prior.mean_mono latent.l1_information
      (latent.prior.l1_of_l2 (latent.prior.l2_const _))
      fun z => complete_data_bound (sources z) (leaves z)
  exact ⟨one_le_ceiling N unbiased,
    advantage_le_ceiling N unbiased regular,
    mul_le_mul_left nonneg (rung_le_information N regular),
    congrArg _ (rung_at_score N latent.score_regular),
    mul_le_mul_left nonneg (two_chain_bound sampler),
    mul_le_mul_left nonneg (well_inferable_bound latent),
    mul_le_mul_left nonneg informed_le⟩

end PyVerify

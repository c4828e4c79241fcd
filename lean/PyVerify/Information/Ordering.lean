import PyVerify.Information.Chains
import PyVerify.Information.Latent

/-! # The whole ordering

The noise is a mixture over a latent `z`, and each of its components is a background with sources
`u` added. Noise with no latent, or no sources, takes a type with one element for it.
-/

namespace PyVerify
variable {Ω Ω' Z U K : Type} [OrderedField K]

/-- **The whole chain.** Every rung and every estimator's advantage ≤ η ≤ the well-inferable bound
≤ the complete-data bound. Also 1 ≤ η ≤ the two-chain bound, and the score's rung is η. -/
theorem information_ordering (N : Noise Ω K) {filter f : Ω → K} {background : Noise Ω' K}
    (unbiased : N.Unbiased filter) (hf : N.L2 f) (latent : Mixture N Z)
    (sources : ∀ z, Mixture (latent.given z) U) (leaves : ∀ z, (sources z).Leaves background)
    (sampler : Sampler N) :
    let variance := N.variance filter
    let η := N.ceiling filter
    1 ≤ η ∧
    N.slope f ^ 2 * variance ≤ η * N.variance f ∧
    variance * N.rung f ≤ η ∧
    variance * N.rung N.score = η ∧
    η ≤ variance * sampler.product ∧
    η ≤ variance * latent.informed ∧
    variance * latent.informed ≤ variance * background.information := by
  have nonneg := N.variance_nonneg unbiased.l2
  have informed_le : latent.informed ≤ background.information :=
    latent.prior.mean_le latent.l1_information fun z => complete_data_bound (sources z) (leaves z)
  exact ⟨one_le_ceiling N unbiased,
    advantage_le_ceiling N unbiased hf,
    mul_le_mul_left nonneg (rung_le_information N hf),
    congrArg _ (rung_at_score N),
    mul_le_mul_left nonneg (two_chain_bound sampler),
    mul_le_mul_left nonneg (well_inferable_bound latent),
    mul_le_mul_left nonneg informed_le⟩

end PyVerify

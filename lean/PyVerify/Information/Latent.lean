import PyVerify.Information.Processing

/-! # Upper bounds from a latent

Being told a latent variable never lowers the information. Told each map's covariance, an observer
reaches the well-inferable bound; told every source and artifact, the complete-data bound.
-/

namespace PyVerify
variable {Ω Ω' Z U K : Type} [OrderedField K]

/-- `N` arises by drawing a latent in `Z`, whose law does not depend on the amplitude, and then
the noise given that latent. -/
structure Mixture (N : Noise Ω K) (Z : Type) where
  /-- The law of the latent. -/
  prior : Expectation Z K
  /-- The noise given the latent. -/
  given : Z → Noise Ω K
  /-- The law of total expectation. -/
  total_mean {f} : N.L1 f → (∀ z, (given z).L1 f) →
    prior.L1 (fun z => (given z).mean f) ∧ N.mean f = prior.mean fun z => (given z).mean f
  /-- Its derivative in the amplitude. -/
  total_slope {f} : N.L2 f → (∀ z, (given z).L2 f) →
    prior.L1 (fun z => (given z).slope f) ∧ N.slope f = prior.mean fun z => (given z).slope f
  l2_score_given z : (given z).L2 N.score
  l1_information : prior.L1 fun z => (given z).information

variable {N : Noise Ω K} (M : Mixture N Z)

/-- `E_z[I_z]`, the information of an observer who is told the latent. -/
def Mixture.informed : K := M.prior.mean fun z => (M.given z).information

/-- **The well-inferable bound.** The information of a mixture is at most the mean information of
its components, so η ≤ σ²_MF E_z[I_z]. -/
theorem well_inferable_bound : N.information ≤ M.informed := by
  -- The mixture's score is a test function for each component.
  have ⟨l1_square, square⟩ := M.total_mean (N.l1_mul N.l2_score N.l2_score) fun z =>
    (M.given z).l1_mul (M.l2_score_given z) (M.l2_score_given z)
  have ⟨l1_slope, slope⟩ := M.total_slope N.l2_score M.l2_score_given
  have ⟨l1_rung, rung⟩ := M.prior.combine (h := fun z => (M.given z).rung N.score) 2 (-1)
    l1_slope l1_square (by grind [Noise.rung, Expectation.inner])
  have bound := M.prior.mean_mono l1_rung M.l1_information fun z =>
    rung_le_information _ (M.l2_score_given z)
  rw [rung, ← slope, ← square] at bound
  rw [← rung_at_score N, Noise.rung, Expectation.inner, Mixture.informed]
  grind

/-- **Handing over noise only raises the bound.** Telling the estimator one part of the noise gives
an upper bound on I, and telling it a further part gives a bound that is at least as high. -/
theorem handing_over_only_raises_bound (more : ∀ z, Mixture (M.given z) U)
    (l1 : M.prior.L1 fun z => (more z).informed) :
    N.information ≤ M.informed ∧ M.informed ≤ M.prior.mean fun z => (more z).informed :=
  ⟨well_inferable_bound M, M.prior.mean_mono M.l1_information l1 fun _ => well_inferable_bound _⟩

/-- Given the latent, a map is a known function of this background, such as the background with
known sources added. -/
def Mixture.Leaves (background : Noise Ω' K) : Prop :=
  ∀ z, ∃ add, Processing background (M.given z) add

/-- **The complete-data bound.** Sources or artifacts added to a background cannot raise the
information above the background's own, so η ≤ σ²_MF I_background. -/
theorem complete_data_bound {background : Noise Ω' K} (leaves : M.Leaves background) :
    N.information ≤ background.information := by
  have := M.prior.mean_le M.l1_information fun z =>
    (leaves z).elim fun _ => processing_never_adds_information
  grind [well_inferable_bound M, Mixture.informed]

end PyVerify

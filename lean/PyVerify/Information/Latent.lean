import PyVerify.Information.Ceiling

/-! # Upper bounds from a latent

Being told a latent variable never lowers the information. Told each map's covariance, an observer
reaches the well-inferable bound; told every source and artifact, the complete-data bound.
-/

namespace PyVerify
variable {Ω Z K : Type} [OrderedField K]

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
  total_slope {f} : N.Regular f → (∀ z, (given z).Regular f) →
    prior.L1 (fun z => (given z).slope f) ∧ N.slope f = prior.mean fun z => (given z).slope f
  score_regular : N.Regular N.score
  score_regular_given z : (given z).Regular N.score
  l1_information : prior.L1 fun z => (given z).information

variable {N : Noise Ω K} (M : Mixture N Z)

/-- `E_z[I_z]`, the information of an observer who is told the latent. -/
def Mixture.informed : K := M.prior.mean fun z => (M.given z).information

/-- **The well-inferable bound.** The information of a mixture is at most the mean information of
its components, so η ≤ σ²_MF E_z[I_z]. -/
theorem well_inferable_bound : N.information ≤ M.informed := by
  -- The mixture's score is a test function for each component.
  have ⟨l1_square, square⟩ := M.total_mean (N.l1_mul N.l2_score N.l2_score) fun z =>
    have l2 := (M.given z).l2_of_regular (M.score_regular_given z)
    (M.given z).l1_mul l2 l2
  have ⟨l1_slope, slope⟩ := M.total_slope M.score_regular M.score_regular_given
  have ⟨l1_rung, rung⟩ := M.prior.combine (h := fun z => (M.given z).rung N.score) 2 (-1)
    l1_slope l1_square (by grind [Noise.rung, Expectation.inner])
  have bound := M.prior.mean_mono l1_rung M.l1_information fun z =>
    rung_le_information _ (M.score_regular_given z)
  rw [rung, ← slope, ← square] at bound
  rw [← rung_at_score N M.score_regular, Noise.rung, Expectation.inner, Mixture.informed]
  grind

/-- Given the latent, only a background with this information is left. That is so when the latent
is all that is added to the background, since a known shift changes no information. -/
def Mixture.Leaves (background : K) : Prop := ∀ z, (M.given z).information = background

/-- **The complete-data bound.** Sources or artifacts added to a background cannot raise the
information above the background's own, so η ≤ σ²_MF I_background. -/
theorem complete_data_bound {background : K} (leaves : M.Leaves background) :
    N.information ≤ background := by
  have := well_inferable_bound M
  rwa [Mixture.informed, M.prior.mean_congr leaves, M.prior.mean_const] at this

end PyVerify

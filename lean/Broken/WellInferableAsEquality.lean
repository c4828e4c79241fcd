import PyVerify.Information.Latent

/-! The well-inferable bound, claimed as the ceiling itself.

Rejected with: `grind` failed
Refuted by: PyVerify.latent_is_not_always_inferred
-/

open PyVerify

theorem broken {Ω Z K : Type} [OrderedField K] (N : Noise Ω K) (M : Mixture N Z) :
    N.information = M.informed := by
  have := well_inferable_bound M
  grind

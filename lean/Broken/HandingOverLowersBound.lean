import PyVerify.Information.Latent

/-! Handing over more noise, claimed to tighten the bound.

Rejected with: Type mismatch
Refuted by: PyVerify.handing_over_is_not_free
-/

open PyVerify

theorem broken {Ω Z U K : Type} [OrderedField K] (N : Noise Ω K) (M : Mixture N Z)
    (more : ∀ z, Mixture (M.given z) U) (l1 : M.prior.L1 fun z => (more z).informed) :
    M.prior.mean (fun z => (more z).informed) ≤ M.informed :=
  (handing_over_only_raises_bound M more l1).2

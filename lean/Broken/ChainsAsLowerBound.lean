import PyVerify.Information.Chains

/-! The two-chain bound, taken for a lower bound.

Rejected with: Type mismatch
Refuted by: PyVerify.chains_give_no_lower_bound
-/

open PyVerify

theorem broken {Ω K : Type} [OrderedField K] (N : Noise Ω K) (S : Sampler N) :
    S.product ≤ N.information :=
  two_chain_bound S

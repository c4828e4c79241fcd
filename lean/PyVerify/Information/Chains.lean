import PyVerify.Information.Ceiling

/-! # An upper bound from two posterior chains

Where `n = u + background`, the score is the posterior mean of the background's score at `n - u`.
A chain that starts from the true `u` starts in equilibrium, so its averaged score is unbiased for
that mean however badly it mixes. Two such chains are independent given `n` and `u`, and Jensen's
inequality puts their expected product at or above `I`.
-/

namespace PyVerify
variable {Ω U R K : Type} [OrderedField K]

/-- A sampler of the hidden part `u` in `U`. An outcome in `R` is one whole run of a chain. -/
structure Sampler (N : Noise Ω K) (U R : Type) where
  /-- The law of the true `u` given the map. -/
  posterior : Ω → Expectation U K
  /-- The score if `u` were known, `τᵀN_g⁻¹(n - u)` for a Gaussian background. -/
  complete : Ω → U → K
  /-- The law of a run on this map from this start. -/
  run : Ω → U → Expectation R K
  /-- The complete score, averaged over the states that a run visits. -/
  average : Ω → R → K
  /-- Fisher's identity: the score is the posterior mean of the complete score. -/
  score_eq n : (posterior n).mean (complete n) = N.score n
  /-- The chain leaves the posterior invariant. Nothing is assumed of how fast it mixes. -/
  stationary n :
    (posterior n).mean (fun u => (run n u).mean (average n)) = (posterior n).mean (complete n)
  l1_average n u : (run n u).L1 (average n)
  l2_expected n : (posterior n).L2 fun u => (run n u).mean (average n)
  l1_square : N.L1 fun n => (posterior n).mean fun u =>
    (run n u).mean (average n) * (run n u).mean (average n)

variable {N : Noise Ω K} (S : Sampler N U R)

/-- The expected product of the averages of two independent runs from the same true `u`. -/
def Sampler.product : K :=
  N.mean fun n => (S.posterior n).mean fun u =>
    (S.run n u).mean fun first => (S.run n u).mean fun second =>
      S.average n first * S.average n second

/-- Given the map and the start, the expected product of two independent runs is a square. -/
theorem Sampler.product_eq_square : S.product = N.mean fun n => (S.posterior n).mean fun u =>
    (S.run n u).mean (S.average n) * (S.run n u).mean (S.average n) := by
  refine N.mean_congr fun n => (S.posterior n).mean_congr fun u => ?_
  refine (S.run n u).mean_scale _ (S.l1_average n u) fun first => ?_
  rw [(S.run n u).mean_scale (S.average n first) (S.l1_average n u) fun _ => rfl]
  grind

/-- **The two-chain bound.** Two independent posterior chains, both started from the truth, have
averaged scores whose expected product is at least I, however badly they mix. -/
theorem two_chain_bound : N.information ≤ S.product := by
  rw [S.product_eq_square]
  refine N.mean_mono (N.l1_mul N.l2_score N.l2_score) S.l1_square fun n => ?_
  have := (S.posterior n).jensen (S.l2_expected n)
  rwa [S.stationary, S.score_eq] at this

/-- The two-chain bound equals I once the chains have forgotten where they started. -/
theorem two_chain_bound_tight (mixed : ∀ n u, (S.run n u).mean (S.average n) = N.score n) :
    S.product = N.information := by
  rw [S.product_eq_square]
  exact N.mean_congr fun n => by simp only [mixed, Expectation.mean_const]

end PyVerify

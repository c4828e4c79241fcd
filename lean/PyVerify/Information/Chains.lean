import PyVerify.Information.Moves
import PyVerify.Information.Processing

/-! # An upper bound from two posterior chains

A map hides its sources `u`, which take one of finitely many states. A chain that starts from the
true `u` starts in equilibrium, so its average of the complete score is unbiased however badly it
mixes. Two such chains are independent given the map and `u`, and Jensen's inequality puts their
expected product at or above `I`.
-/

namespace PyVerify
variable {Ω K : Type} [OrderedField K]

/-- The hidden state behind the maps of `N`, and its law given a map. -/
structure Posterior (N : Noise Ω K) where
  states : Nat
  /-- The map together with its state. Its score is the complete score, which for a Gaussian
  background is `τᵀN_g⁻¹(n - u)`. -/
  complete : Noise (Ω × Nat) K
  hides : Processing complete N Prod.fst
  /-- The chance of each state given the map. -/
  chance : Ω → Nat → K
  nonneg n : ∀ u < states, 0 ≤ chance n u
  unit n : sum states (chance n) = 1
  /-- Bayes' rule: drawing a map, and then a state with that chance, gives the joint law. -/
  bayes {F} : complete.L1 F → complete.mean F = N.mean fun n => sum states fun u =>
    chance n u * F (n, u)
  l2_expected : N.L2 fun n => sum states fun u => chance n u * complete.score (n, u)

variable {N : Noise Ω K}

/-- The posterior mean of the complete score. -/
def Posterior.expected (P : Posterior N) (n : Ω) : K :=
  sum P.states fun u => P.chance n u * P.complete.score (n, u)

/-- Fisher's identity: the posterior mean of the complete score gives every slope that the score
gives. -/
theorem Posterior.fisher_identity (P : Posterior N) {f : Ω → K} (hf : N.L2 f) :
    N.inner f P.expected = N.slope f := by
  rw [← P.hides.same_slope hf, ← stein _ (P.hides.l2 hf), Expectation.inner, Expectation.inner,
    P.bayes (P.complete.l1_mul (P.hides.l2 hf) P.complete.l2_score)]
  refine N.mean_congr fun n => ?_
  rw [expected, ← sum_scale]
  exact sum_congr (by grind)

/-- Runs of a chain. On each map, a sweep makes the listed moves in turn. A run is `burn + kept`
sweeps, and averages the complete score over the last `kept`. -/
structure Runs (N : Noise Ω K) extends Posterior N where
  moves : Ω → List (Move K states)
  burn : Nat
  kept : Nat

namespace Runs
variable (R : Runs N)

/-- The mean over the runs on the map `n` that start from the state `u`. -/
def over (n : Ω) (u : Nat) : (List Nat → K) → K := (sweep (R.moves n)).walk (R.kept + R.burn) u

/-- The averaged score of one run. -/
def average (n : Ω) : List Nat → K := runAverage R.burn R.kept fun u => R.complete.score (n, u)

/-- On one map, the expected product of the averages of two independent runs from the true state. -/
def productOn (n : Ω) : K := sum R.states fun u => R.chance n u *
  R.over n u fun first => R.over n u fun second => R.average n first * R.average n second

/-- Its mean over the maps. -/
def product : K := N.mean R.productOn

/-- Given the map and the start, the expected product of two independent runs is a square. -/
theorem productOn_eq_square (n : Ω) : R.productOn n = sum R.states fun u =>
    R.chance n u * (R.over n u (R.average n) * R.over n u (R.average n)) := by
  refine sum_congr fun u inside => congrArg _ (Move.walk_scale _ _ _ inside fun first => ?_)
  rw [over, Move.walk_scale _ (R.average n first) _ inside fun _ => rfl]
  grind

end Runs

/-- Runs whose every move is in detailed balance with the posterior. Nothing is asked of how fast
they mix. -/
structure Sampler (N : Noise Ω K) extends Runs N where
  balanced n : ∀ T ∈ moves n, T.Balances (chance n)
  kept_pos : 0 < kept
  l1_product : N.L1 toRuns.productOn

variable (S : Sampler N)

/-- **The two-chain bound.** Two independent chains whose moves are in detailed balance with the
posterior, both started from the truth, have averaged scores whose expected product is at least I,
however badly they mix. -/
theorem two_chain_bound : N.information ≤ S.product := by
  have jensen n : S.expected n * S.expected n ≤ S.productOn n := by
    rw [S.productOn_eq_square, Posterior.expected,
      ← run_average_is_unbiased (balanced_sweep_keeps_law (S.balanced n)) S.burn S.kept_pos]
    exact (Expectation.finite S.states id _ (S.nonneg n) (S.unit n)).jensen
      (f := fun u => S.over n u (S.average n)) trivial
  have l2 : N.L2 S.expected := S.l2_expected
  have above : N.inner S.expected S.expected ≤ S.product :=
    N.mean_mono (N.l1_mul l2 l2) S.l1_product jensen
  have square := N.quadratic_nonneg 1 (-1) N.l2_score l2
  rw [S.fisher_identity N.l2_score, ← stein N N.l2_score] at square
  grind [Noise.information]

/-- The two-chain bound equals I once the chains have forgotten where they started. -/
theorem two_chain_bound_tight
    (mixed : ∀ n, ∀ u < S.states, S.over n u (S.average n) = S.expected n) :
    S.product = N.information := by
  have l2 : N.L2 S.expected := S.l2_expected
  have square : S.product = N.inner S.expected S.expected := N.mean_congr fun n => by
    rw [S.productOn_eq_square, sum_congr (g := fun u => S.expected n * S.expected n * S.chance n u)
      fun u inside => by grind [mixed n u inside], sum_scale, S.unit]
    grind
  rw [square, S.fisher_identity l2, ← stein N l2, N.inner_comm, S.fisher_identity N.l2_score,
    ← stein N N.l2_score, Noise.information]

end PyVerify

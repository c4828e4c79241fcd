import PyVerify.Models.Examples
import PyVerify.Observability.EarlyExit
import PyVerify.Observability.Measurement

/-! # The broken copies are false

A typing mistake would also make Lean reject a file in `Broken/`. So each of their statements is
refuted here, and the audit checks that the two statements are the same.
-/

namespace PyVerify

/-- Without invariance, an estimate can follow the truth. -/
theorem provenance_needs_invariance :
    ¬ ∀ {K Draw Seed Data Output : Type} (measure : (Nat → K) → Draw → Data) (j : Nat)
    (estimator : Data → Seed → Output) (x : Nat → K) (t : K) (noise : Draw) (seed : Seed),
    estimator (measure (replace x j t) noise) seed = estimator (measure x noise) seed :=
  fun claim => absurd (claim (K := Int) (fun x (_ : Unit) => x 0) 0 (fun y (_ : Unit) => y)
    (fun _ => 0) 1 () ()) (by decide)

/-- A linear measurement does tell a state from its negative. -/
theorem linear_shows_sign :
    ¬ ∀ {K : Type} [Lean.Grind.CommRing K] (size : Nat) (A : Nat → Nat → K)
    (x noise : Nat → K),
    measurement .linear size A (fun j => -x j) noise = measurement .linear size A x noise :=
  fun claim => absurd (congrFun (claim (K := Int) 1 (fun _ _ => 1) (fun _ => 1) fun _ => 0) 0)
    (by decide)

/-- With a negative term, a partial sum settles nothing. -/
theorem early_exit_needs_nonneg_terms :
    ¬ ∀ {α K : Type} [OrderedField K] [DecidableLE K] (term : α → K) (items : List α)
    (threshold : K),
    earlyExit term (fun _ => none) threshold 0 items = true ↔ threshold ≤ 0 + total term items :=
  fun claim => absurd (claim (K := Rat) id [2, -2] 1) (by decide +kernel)

/-- η ≤ 1 is false. -/
theorem ceiling_can_exceed_one :
    ¬ ∀ {Ω K : Type} [OrderedField K] (N : Noise Ω K) (filter : Ω → K)
    (_ : N.Unbiased filter),
    N.ceiling filter ≤ 1 :=
  fun claim => absurd (claim spiky.noise outcome spiky_has_headroom.1) (by decide +kernel)

/-- 1 ≤ V I is false for a biased estimator: a shrunk filter goes under it. -/
theorem shrinkage_beats_unbiased_bound :
    ¬ ∀ {Ω K : Type} [OrderedField K] (N : Noise Ω K) (f : Ω → K) (_ : N.Regular f),
    1 ≤ N.variance f * N.information :=
  fun claim => absurd (claim binomial.noise (fun i => outcome i / 2) trivial) (by decide +kernel)

/-- Without its factor of 2, the rung of the score is not I. -/
theorem rung_needs_factor_of_two :
    ¬ ∀ {Ω K : Type} [OrderedField K] (N : Noise Ω K) (_ : N.Regular N.score),
    N.slope N.score - N.inner N.score N.score = N.information :=
  fun claim => absurd (claim binomial.noise trivial) (by decide +kernel)

/-- A mixture's information can fall short of the well-inferable bound. -/
theorem latent_is_not_always_inferred :
    ¬ ∀ {Ω Z K : Type} [OrderedField K] (N : Noise Ω K) (M : Mixture N Z),
    N.information = M.informed :=
  fun claim => absurd (claim _ (Histogram.mixture even quiet crowded)) (by decide +kernel)

/-- Chains that start from the truth give no lower bound on I. -/
theorem chains_give_no_lower_bound :
    ¬ ∀ {Ω U R K : Type} [OrderedField K] (N : Noise Ω K) (S : Sampler N U R),
    S.product ≤ N.information :=
  fun claim =>
    absurd (claim _ (Histogram.lazySampler even background withSource)) (by decide +kernel)

end PyVerify

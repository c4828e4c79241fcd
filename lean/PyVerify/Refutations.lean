import PyVerify.Models.Examples
import PyVerify.Models.Instruments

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

/-- The noise that an estimator lets in is no bound on a variance: one that reads nothing
has none. -/
theorem variance_needs_what_is_missed :
    ¬ ∀ {K : Type} [OrderedField K] (P : Inversion K) (j : Nat) (_ : P.Proper) (_ : j < P.size)
    (w : Nat → K),
    P.VarianceAtMost j (P.power w) :=
  fun claim => absurd (claim twoSensors 0 two_sensors_have_a_variance.1 (by decide) (fun _ => 0)
    fun _ => 1) (by decide +kernel)

/-- A lost sensor can raise a variance. -/
theorem loss_can_raise_variance :
    ¬ ∀ {K : Type} [OrderedField K] (P : Inversion K) (j : Nat) (c : K) (lost : Nat → Bool)
    (_ : P.VarianceAtMost j c),
    (P.without lost).VarianceAtMost j c :=
  fun claim => absurd (claim twoSensors 0 _ (· == 0) two_sensors_have_a_variance.2.2 fun _ => 1)
    (by decide +kernel)

/-- Light that a state does not give can make a response larger than what a step does. -/
theorem response_needs_true_light :
    ¬ ∀ (I : Instrument) (j : Nat) (_ : j < I.columns.size) (x : Nat → Rat),
    I.squaredResponse j ≤ (I.moved x j (I.column j).step + I.moved x j (-(I.column j).step)) / 2 :=
  fun claim => absurd (claim (twins .intensity) 0 (by decide) fun _ => 0) (by decide +kernel)

/-- η ≤ 1 is false. -/
theorem ceiling_can_exceed_one :
    ¬ ∀ {Ω K : Type} [OrderedField K] (N : Noise Ω K) (filter : Ω → K)
    (_ : N.Unbiased filter),
    N.ceiling filter ≤ 1 :=
  fun claim => absurd (claim spiky.noise outcome spiky_has_headroom.1) (by decide +kernel)

/-- 1 ≤ V I is false for a biased estimator: a shrunk filter goes under it. -/
theorem shrinkage_beats_unbiased_bound :
    ¬ ∀ {Ω K : Type} [OrderedField K] (N : Noise Ω K) (f : Ω → K) (_ : N.L2 f),
    1 ≤ N.variance f * N.information :=
  fun claim => absurd (claim binomial.noise (fun i => outcome i / 2) trivial) (by decide +kernel)

/-- Without its factor of 2, the rung of the score is not I. -/
theorem rung_needs_factor_of_two :
    ¬ ∀ {Ω K : Type} [OrderedField K] (N : Noise Ω K),
    N.slope N.score - N.inner N.score N.score = N.information :=
  fun claim => absurd (claim binomial.noise) (by rw [Lattice.slope_eq]; decide +kernel)

/-- A mixture's information can fall short of the well-inferable bound. -/
theorem latent_is_not_always_inferred :
    ¬ ∀ {Ω Z K : Type} [OrderedField K] (N : Noise Ω K) (M : Mixture N Z),
    N.information = M.informed :=
  fun claim => absurd (claim _ (Histogram.mixture even quiet crowded)) (by decide +kernel)

/-- Chains that start from the truth give no lower bound on I. -/
theorem chains_give_no_lower_bound :
    ¬ ∀ {Ω K : Type} [OrderedField K] (N : Noise Ω K) (S : Sampler N),
    S.product ≤ N.information :=
  fun claim => absurd (claim _ (crowdedSampler even)) (by decide +kernel)

/-- The false score is not a score of binomial noise. -/
theorem false_score_is_no_score : ¬ binomial.noise.IsScore falseScore :=
  fun claim => absurd (law_fixes_score _ claim).2 (by decide +kernel)

/-- Stein's identity fails for a function that only has the mean zero. -/
theorem stein_needs_the_score :
    ¬ ∀ {Ω K : Type} [OrderedField K] (N : Noise Ω K) (f s : Ω → K) (_ : N.L2 f) (_ : N.mean s = 0),
    N.inner f s = N.slope f :=
  fun claim => absurd (claim binomial.noise falseScore falseScore trivial (by decide +kernel))
    (by rw [Lattice.slope_eq]; decide +kernel)

/-- The shift of a mean, unsquared, can exceed V χ². -/
theorem finite_shift_needs_its_square :
    ¬ ∀ {Ω K : Type} [OrderedField K] (S : Shifts Ω K) (f : Ω → K) (_ : S.L2 f) (A : K),
    S.shifted f A - S.mean f ≤ S.variance f * S.variance (S.ratio A) :=
  fun claim => absurd (claim spiky.noise.toShifts outcome trivial (1 / 2)) (by decide +kernel)

/-- Without the allowance for its step, a rung from finite differences can pass the information. -/
theorem finite_rung_needs_its_allowance :
    ¬ ∀ {W Ω K : Type} [OrderedField K] (P : Probing W Ω K) (f s : Ω → K) (_ : P.IsScore s)
    (_ : P.Tame f),
    P.rung f ≤ P.paired s s :=
  fun claim => absurd (claim hardEdges edgeScore edgeScore hard_edges_have_finite_score.1
    ⟨trivial, trivial⟩) (by decide +kernel)

/-- Processing can lose information. -/
theorem processing_can_lose_information :
    ¬ ∀ {Ω Ω' K : Type} [OrderedField K] (before : Noise Ω K) (after : Noise Ω' K) (step : Ω → Ω')
    (_ : Processing before after step),
    after.information = before.information :=
  fun claim => absurd (claim _ _ _ clipping_loses_information.1) (by decide +kernel)

/-- A second band can hold information that the first lacks. -/
theorem second_band_can_help :
    ¬ ∀ {Ω Ω' K : Type} [OrderedField K] (first : Noise Ω K) (both : Noise (Ω × Ω') K)
    (_ : Processing both first Prod.fst),
    both.information ≤ first.information :=
  fun claim => absurd (claim _ _ second_band_adds_information.1) (by decide +kernel)

/-- An estimator that ignores the null can beat the bound that the null sets. -/
theorem nulled_bound_needs_the_null :
    ¬ ∀ {Ω K : Type} [OrderedField K] (N other : Noise Ω K) (f : Ω → K)
    (_ : other.toExpectation = N.toExpectation) (_ : N.L2 f),
    N.slope f ^ 2 ≤ N.variance f * N.nulled other :=
  fun claim => absurd (claim (pair 1 1).noise (pair 0 1).noise (outcome ·.2) rfl trivial)
    (by rw [Lattice.slope_eq]; decide +kernel)

/-- Handing over a further part of the noise can raise the bound. -/
theorem handing_over_is_not_free :
    ¬ ∀ {Ω Z U K : Type} [OrderedField K] (N : Noise Ω K) (M : Mixture N Z)
    (more : ∀ z, Mixture (M.given z) U) (_ : M.prior.L1 fun z => (more z).informed),
    M.prior.mean (fun z => (more z).informed) ≤ M.informed :=
  fun claim => absurd (claim _ _ sources trivial) (by decide +kernel)

/-- A proposal that is always accepted need not be in detailed balance. -/
theorem proposal_needs_its_test :
    ¬ ∀ {K : Type} [OrderedField K] [DecidableLE K] (states : Nat) (proposal : Move K states)
    (p : Nat → K) (_ : ∀ u < states, 0 ≤ p u),
    proposal.Balances p :=
  fun claim => absurd (claim 2 turn quarter.side (by decide +kernel)) (by decide +kernel)

/-- A sweep with one move out of balance need not keep the law. -/
theorem sweep_needs_every_move_balanced :
    ¬ ∀ {K : Type} [OrderedField K] (states : Nat) (moves : List (Move K states)) (p : Nat → K)
    (_ : ∃ T ∈ moves, T.Balances p),
    (sweep moves).Keeps p :=
  fun claim => absurd (claim 2 [.stay, turn] quarter.side ⟨.stay, by simp, by decide +kernel⟩)
    (by decide +kernel)

end PyVerify

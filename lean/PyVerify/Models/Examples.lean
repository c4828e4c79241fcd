import PyVerify.Information.Envelope
import PyVerify.Information.Excess
import PyVerify.Information.FiniteShifts
import PyVerify.Information.Ordering
import PyVerify.Models.Blend

/-! # No theorem about information is vacuous

Each model here meets the hypotheses of a theorem, and the kernel computes its numbers.
-/

namespace PyVerify
open Histogram

/-- The matched filter of one pixel: its value. -/
def outcome (i : Nat) : Rat := i

/-- The value of rounded noise follows the amplitude. -/
theorem outcome_is_unbiased {bins : Nat} (H : Histogram bins)
    (unit : sum bins (fun i => H.weight (i + 1)) = 1 := by decide +kernel) :
    H.noise.Unbiased outcome := by
  refine ⟨trivial, ?_⟩
  rw [slope_is_mean_gradient, ← unit]
  exact sum_congr fun i _ => by simp only [outcome, Rat.natCast_add]; grind

/-- The discrete counterpart of Gaussian noise: its score is linear. -/
def binomial : Histogram 3 := .ofCounts 3 [1, 2, 1]

/-- A narrow core with rare outliers. -/
def spiky : Histogram 3 := .ofCounts 3 [1, 10, 1]

/-- Binomial noise has a score, and η = 1. -/
theorem binomial_has_no_headroom :
    binomial.noise.Unbiased outcome ∧ binomial.noise.ceiling outcome = 1 :=
  ⟨outcome_is_unbiased _, by decide +kernel⟩

/-- Noise with rare outliers has a score, and η = 115/99 > 1. -/
theorem spiky_has_headroom :
    spiky.noise.Unbiased outcome ∧ spiky.noise.ceiling outcome = 115 / 99 :=
  ⟨outcome_is_unbiased _, by decide +kernel⟩

/-- The score of binomial noise, plus a parabola that neither a constant nor the filter can see. -/
def falseScore (i : Nat) : Rat := binomial.noise.score i + 10 * ((outcome i - 3 / 2) ^ 2 - 3 / 4)

/-- A false score can have the mean zero and the right covariance with the matched filter, and give
binomial noise η = 229/4. -/
theorem false_score_inflates_ceiling : binomial.noise.mean falseScore = 0 ∧
    binomial.noise.inner outcome falseScore = 1 ∧
    binomial.noise.variance outcome * binomial.noise.inner falseScore falseScore = 229 / 4 := by
  decide +kernel

/-- A shift by 1/2 moves the mean of spiky noise by 1/2, and 1/4 < V χ² = 115/396. -/
theorem spiky_meets_finite_bound :
    spiky.noise.shifted outcome (1 / 2) - spiky.noise.mean outcome = 1 / 2 ∧
    spiky.noise.variance outcome * spiky.noise.variance (spiky.noise.ratio (1 / 2))
      = 115 / 396 := by
  decide +kernel

/-- Noise that is 1 or 2 with an even chance, probed one step up and one down. -/
def hardEdges : Probing Nat Nat Rat where
  toExpectation := .finite 2 (· + 1) (fun _ => 1 / 2) (by decide +kernel) (by decide +kernel)
  step := 1
  above := (· + 1)
  below := (· - 1)
  overlap _ := 1
  step_ne_zero := by decide

/-- The score of those shifts: only a step up reaches 2 or 3. -/
def edgeScore (i : Nat) : Rat := if 2 ≤ i then 1 else -1

/-- Noise with hard edges has a score for finite shifts, whose information is 1. The rung of that
score is 2, so it needs the whole allowance for the step. -/
theorem hard_edges_have_finite_score : hardEdges.IsScore edgeScore ∧
    hardEdges.paired edgeScore edgeScore = 1 ∧ hardEdges.rung edgeScore = 2 ∧
    hardEdges.inner (hardEdges.tangent edgeScore) (hardEdges.tangent edgeScore) = 1 := by
  refine ⟨⟨⟨trivial, trivial⟩, fun f _ => ?_⟩, by decide +kernel⟩
  simp only [Probing.paired, Probing.tangent, Expectation.inner, hardEdges, Expectation.finite, sum,
    edgeScore]
  grind

/-- Independent `a` and `b`, binomial and spiky, for a source that moves them by `α` and `β`. -/
def pair (α β : Rat) : Lattice (Nat × Nat) where
  size := 16
  point k := (k / 4, k % 4)
  probability ω := binomial.probability ω.1 * spiky.probability ω.2
  drift ω := α * (binomial.drift ω.1 * spiky.probability ω.2)
    + β * (binomial.probability ω.1 * spiky.drift ω.2)
  valid := by
    have positive : ∀ k < 16, 0 < binomial.probability (k / 4) * spiky.probability (k % 4) := by
      decide +kernel
    have flat : sum 16 (fun k => binomial.drift (k / 4) * spiky.probability (k % 4)) = 0 ∧
        sum 16 (fun k => binomial.probability (k / 4) * spiky.drift (k % 4)) = 0 := by
      decide +kernel
    refine ⟨fun k inside => by grind [positive k inside], by decide +kernel, ?_⟩
    rw [sum_add, sum_scale, sum_scale, flat.1, flat.2]
    grind

/-- Two correlated pixels, `n = (a, a + b)`. -/
def twoPixels : PixelNoise (Nat × Nat) Rat 2 where
  toExpectation := (pair 0 0).law
  pixel i ω := outcome ω.1 - 3 / 2 + if i = 0 then 0 else outcome ω.2 - 3 / 2
  along i := (pair (identity i 0) (identity i 1 - identity i 0)).noise
  same_law _ := rfl
  l2_pixel _ := trivial
  moves := by
    simp only [Lattice.slope_eq]
    decide +kernel

/-- Two correlated pixels meet the hypotheses of the excess score. Δ is zero along the Gaussian-like
direction, and positive along the other. -/
theorem two_pixels_have_excess : ∃ P, twoPixels.HasPrecision P ∧
    form 2 (twoPixels.excess P) (fun _ => 1) (fun _ => 1) = 0 ∧
    0 < form 2 (twoPixels.excess P) (identity 1) (identity 1) :=
  ⟨fun i j => if i ≠ j then -12 / 5 else if i = 0 then 56 / 15 else 12 / 5, by decide +kernel⟩

/-- A source in a binomial band has I = 4/3. A spiky band that shows it too raises I to 136/33. -/
theorem second_band_adds_information : Processing (pair 1 1).noise binomial.noise Prod.fst ∧
    binomial.noise.information = 4 / 3 ∧ (pair 1 1).noise.information = 136 / 33 :=
  ⟨(pair 1 1).processing (· / 4) (by decide +kernel), by decide +kernel⟩

/-- Nulling a source that only the spiky band shows leaves the information of the binomial band,
whose value is an estimator that meets the null. -/
theorem null_costs_information : (pair 0 1).noise.toExpectation = (pair 1 1).noise.toExpectation ∧
    (pair 0 1).noise.slope (outcome ·.1) = 0 ∧ (pair 1 1).noise.slope (outcome ·.1) = 1 ∧
    (pair 1 1).noise.nulled (pair 0 1).noise = 4 / 3 := by
  simp only [Lattice.slope_eq]
  exact ⟨rfl, by decide +kernel⟩

/-- The sign of binomial noise: 0 under the median, and 1 over it. -/
def signs : Lattice Nat where
  size := 2
  point := id
  probability _ := 1 / 2
  drift i := if i = 0 then -1 / 2 else 1 / 2

/-- Clipping binomial noise to its sign is a processing, and lowers I from 4/3 to 1. -/
theorem clipping_loses_information :
    Processing binomial.noise signs.noise (· / 2) ∧ signs.noise.information = 1 :=
  ⟨binomial.lattice.processing (· / 2) (by decide +kernel), by decide +kernel⟩

/-- An even chance. -/
def even : Chance := { value := 1 / 2 }

/-- A binomial background, with room for a source. -/
def background : Histogram 5 := .ofCounts 5 [1, 2, 1]

/-- The same background under a source of flux 2. -/
def withSource : Histogram 5 := .ofCounts 5 [0, 0, 1, 2, 1]

/-- A field where a pixel seldom holds a source. -/
def quiet : Histogram 5 := blend { value := 1 / 10 } background withSource

/-- A field where every other pixel holds a source. -/
def crowded : Histogram 5 := blend even background withSource

/-- A field that is as likely to be quiet as crowded. -/
def sky : Histogram 5 := blend even quiet crowded

/-- A chance of one in four. -/
def quarter : Chance := { value := 1 / 4 }

/-- The proposal to turn a coin over. -/
def turn : Move Rat 2 where
  chance u v := 1 - identity u v
  nonneg := by decide +kernel
  unit := by decide +kernel

/-- Turning a biased coin over does not keep its law. With Metropolis's rule, one proposal in three
is accepted from the likelier side, and the law is kept. -/
theorem metropolis_mends_a_proposal :
    let mended := turn.metropolis quarter.side fun z _ => quarter.side_nonneg z
    ¬ turn.Keeps quarter.side ∧ mended.chance 0 1 = 1 / 3 ∧
      (sweep [mended]).Keeps quarter.side := by
  decide +kernel

/-- A sampler of whether a pixel of the crowded field holds a source. -/
def crowdedSampler (lazy : Chance) : Sampler crowded.noise :=
  sampler even background withSource lazy (withCoin even background withSource)

/-- A source on a binomial background, sampled by a chain that stays put half of the time, has
I = 2/3 and a two-chain bound of 5/6. -/
theorem lazy_chains_overshoot :
    crowded.noise.information = 2 / 3 ∧ (crowdedSampler even).product = 5 / 6 := by
  decide +kernel

/-- A sampler that draws straight from the posterior has mixed, so its bound is I itself. -/
theorem perfect_chains_are_tight :
    (crowdedSampler { value := 0 }).product = crowded.noise.information := by
  refine two_chain_bound_tight _ fun n u inside => ?_
  simp only [Runs.over, Runs.average, Posterior.expected, crowdedSampler, sampler, Move.walk, sweep,
    List.foldr, Move.andThen, Move.stay, retoss, runAverage, List.drop, total, sum, identity]
  grind

/-- Whether the pixel holds a source, in a sky that is known to be quiet or crowded. -/
def sources : ∀ z, Mixture ((mixture even quiet crowded).given z) Nat
  | 0 => mixture _ background withSource
  | _ + 1 => mixture even background withSource

/-- Told whether the sky is quiet or crowded, an observer has the information 6/7. Told of the
source too, they have 4/3. -/
theorem handing_over_sources_raises_bound : (mixture even quiet crowded).informed = 6 / 7 ∧
    (coin even).mean (fun z => (sources z).informed) = 4 / 3 := by
  decide +kernel

/-- A sky that is quiet or crowded meets every hypothesis of the whole chain at once. Its bounds are
all apart: 1/σ²_MF = 100/159 < I = 3/4 < 87/112 (two chains) < 6/7 (well-inferable) < 4/3. -/
theorem sky_meets_the_whole_chain :
    sky.noise.Unbiased outcome ∧ (∀ z, (sources z).Leaves binomial.noise) ∧
      sky.noise.variance outcome = 159 / 100 ∧ sky.noise.information = 3 / 4 ∧
      (sampler even quiet crowded even (withCoin even quiet crowded)).product = 87 / 112 ∧
      (mixture even quiet crowded).informed = 6 / 7 ∧ binomial.noise.information = 4 / 3 := by
  have leaves p : (mixture p background withSource).Leaves binomial.noise
    | 0 => ⟨id, binomial.lattice.processing (M := background.lattice) id (by decide +kernel)⟩
    | _ + 1 =>
      ⟨(· + 2), binomial.lattice.processing (M := withSource.lattice) (· + 2) (by decide +kernel)⟩
  exact ⟨outcome_is_unbiased _, fun | 0 | _ + 1 => leaves _, by decide +kernel⟩

/-- Maps with the variance 1/2 or 3/2 meet the hypotheses of the envelope. The best weights lower
the variance from 1 to 3/4 at A = 0, and only to 7/8 at A = 1. -/
theorem two_depths_have_an_envelope :
    let v (z : Nat) : Rat := if z = 0 then 1 / 2 else 3 / 2
    (∀ z, 0 < v z) ∧ Rescaling (coin even) v (bestRescaling (coin even) v 1) ∧
      (coin even).mean v = 1 ∧ envelope (coin even) v 0 = 3 / 4 ∧
      envelope (coin even) v 1 = 7 / 8 :=
  ⟨fun z => by dsimp only; split <;> decide +kernel,
    ⟨by decide +kernel, trivial, trivial⟩, by decide +kernel⟩

end PyVerify

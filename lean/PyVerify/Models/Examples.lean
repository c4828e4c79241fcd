import PyVerify.Information.Envelope
import PyVerify.Information.Excess
import PyVerify.Information.Ordering
import PyVerify.Models.Blend

/-! # No theorem about information is vacuous

Each model here meets the hypotheses of a theorem, and the kernel computes its numbers.
-/

namespace PyVerify
open Histogram

/-- The matched filter of one pixel: its value. -/
def outcome (i : Nat) : Rat := i

/-- The discrete counterpart of Gaussian noise: its score is linear. -/
def binomial : Histogram 3 := .ofCounts 3 [1, 2, 1]

/-- A narrow core with rare outliers. -/
def spiky : Histogram 3 := .ofCounts 3 [1, 10, 1]

/-- Binomial noise meets every hypothesis, and has η = 1. -/
theorem binomial_has_no_headroom :
    binomial.noise.Unbiased outcome ∧ binomial.noise.ceiling outcome = 1 :=
  ⟨⟨trivial, by decide +kernel⟩, by decide +kernel⟩

/-- Noise with rare outliers meets every hypothesis, and has η = 115/99 > 1. -/
theorem spiky_has_headroom :
    spiky.noise.Unbiased outcome ∧ spiky.noise.ceiling outcome = 115 / 99 :=
  ⟨⟨trivial, by decide +kernel⟩, by decide +kernel⟩

/-- Two correlated pixels, `n = (a, a + b)`, with `a` binomial and `b` spiky. The outcome `k` has
`a = k % 4` and `b = k / 4`, and the score is that of `(a, b)` in the new basis. -/
def twoPixels : PixelNoise Nat Rat 2 where
  toExpectation := .finite 16 (fun k => binomial.probability (k % 4) * spiky.probability (k / 4))
    (by decide +kernel) (by decide +kernel)
  pixel i k := outcome (k % 4) - 3 / 2 + if i = 0 then 0 else outcome (k / 4) - 3 / 2
  score i k := if i = 0 then binomial.score (k % 4) - spiky.score (k / 4) else spiky.score (k / 4)
  l2_pixel _ := trivial
  l2_score _ := trivial
  stein := by decide +kernel

/-- Two correlated pixels meet the hypotheses of the excess score. Δ is zero along the Gaussian-like
direction, and positive along the other. -/
theorem two_pixels_have_excess : ∃ P, twoPixels.HasPrecision P ∧
    form 2 (twoPixels.excess P) (fun _ => 1) (fun _ => 1) = 0 ∧
    0 < form 2 (twoPixels.excess P) (identity 1) (identity 1) :=
  ⟨fun i j => if i ≠ j then -12 / 5 else if i = 0 then 56 / 15 else 12 / 5, by decide +kernel⟩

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

/-- A source on a binomial background, sampled by a chain that stays put half of the time, has
I = 2/3 and a two-chain bound of 5/6. -/
theorem lazy_chains_overshoot : crowded.noise.information = 2 / 3 ∧
    (lazySampler even background withSource).product = 5 / 6 := by
  decide +kernel

/-- A sampler that draws straight from the posterior has mixed, so its bound is I itself. -/
theorem perfect_chains_are_tight :
    ∃ S : Sampler crowded.noise Nat Nat, S.product = crowded.noise.information :=
  let lazy := lazySampler even background withSource
  ⟨{ lazy with
      run := fun i _ => lazy.posterior i
      stationary := fun i => (lazy.posterior i).mean_const _
      l1_average := fun _ _ => trivial
      l2_expected := fun _ => trivial
      l1_square := trivial },
    two_chain_bound_tight _ fun i _ => lazy.score_eq i⟩

/-- A sky that is quiet or crowded meets every hypothesis of the whole chain at once. Its bounds are
all apart: 1/σ²_MF = 100/159 < I = 3/4 < 87/112 (two chains) < 6/7 (well-inferable) < 4/3. -/
theorem sky_meets_the_whole_chain :
    ∃ (latent : Mixture sky.noise Nat) (sampler : Sampler sky.noise Nat Nat),
      sky.noise.Unbiased outcome ∧
      (∀ z, ∃ sources : Mixture (latent.given z) Nat, sources.Leaves (4 / 3)) ∧
      sky.noise.variance outcome = 159 / 100 ∧ sky.noise.information = 3 / 4 ∧
      sampler.product = 87 / 112 ∧ latent.informed = 6 / 7 := by
  refine ⟨mixture even quiet crowded, lazySampler even quiet crowded,
    ⟨trivial, by decide +kernel⟩, fun z => ?_, by decide +kernel⟩
  have leaves p : (mixture p background withSource).Leaves (4 / 3) := fun u => by
    show (if u = 0 then background else withSource).noise.information = _
    split <;> decide +kernel
  cases z with
  | zero => exact ⟨mixture _ background withSource, leaves _⟩
  | succ => exact ⟨mixture even background withSource, leaves _⟩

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

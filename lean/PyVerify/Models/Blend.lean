import PyVerify.Information.Chains
import PyVerify.Information.Latent
import PyVerify.Models.Histogram

/-! # Mixtures and samplers whose hypotheses are proved

A coin picks one of two histograms. The sampler of that coin mixes badly on purpose: half of the
time it stays where it is, and otherwise it draws from the posterior.
-/

namespace PyVerify

/-- A probability. -/
structure Chance where
  value : Rat
  valid : 0 ≤ value ∧ value ≤ 1 := by decide +kernel

/-- The outcome is 1 with the chance `p`, and otherwise 0. -/
def coin (p : Chance) : Expectation Nat Rat :=
  .finite 2 (fun z => if z = 0 then 1 - p.value else p.value) (by grind [p.valid])
    (by simp only [sum]; grind)

/-- The mean over a coin has two terms. -/
theorem coin_mean (p : Chance) (f : Nat → Rat) :
    (coin p).mean f = (1 - p.value) * f 0 + p.value * f 1 := by
  simp [coin, Expectation.finite, sum, Rat.zero_add]

namespace Histogram
variable {bins : Nat} (p : Chance) (tails heads : Histogram bins)

/-- `heads` with the chance `p`, and otherwise `tails`. -/
def blend : Histogram bins where
  weight i := (1 - p.value) * tails.weight i + p.value * heads.weight i
  nonneg i := Rat.add_nonneg (Rat.mul_nonneg (by grind [p.valid]) (tails.nonneg i))
    (Rat.mul_nonneg p.valid.1 (heads.nonneg i))
  first := by grind [tails.first, heads.first]
  last := by grind [tails.last, heads.last]
  unit := by
    rw [sum_linear (f := tails.probability) (g := heads.probability) (1 - p.value) p.value
      (by grind [probability])]
    unfold probability
    grind [tails.unit, heads.unit]

/-- A blend's probabilities are the blend of its components' probabilities. -/
theorem blend_probability (i : Nat) : (blend p tails heads).probability i
    = (1 - p.value) * tails.probability i + p.value * heads.probability i := by
  grind [probability, blend]

/-- A blend is a mixture over its coin. -/
def mixture : Mixture (blend p tails heads).noise Nat where
  prior := coin p
  given z := (if z = 0 then tails else heads).noise
  total_mean _ _ := ⟨trivial, by
    rw [coin_mean]
    exact sum_linear _ _ fun i _ => by grind [blend_probability]⟩
  total_slope _ _ := ⟨trivial, by
    rw [coin_mean]
    exact sum_linear _ _ fun i _ => by grind [blend]⟩
  score_regular := trivial
  score_regular_given _ := trivial
  l1_information := trivial

/-- The chance of `heads` given the outcome `i`, by Bayes' rule. -/
def posterior (i : Nat) : Chance where
  value := p.value * heads.probability i / (blend p tails heads).probability i
  valid := by
    have whole := (blend p tails heads).probability_nonneg i
    have other : 0 ≤ (1 - p.value) * tails.probability i / (blend p tails heads).probability i :=
      div_nonneg (Rat.mul_nonneg (by grind [p.valid]) (tails.probability_nonneg i)) whole
    refine ⟨div_nonneg (Rat.mul_nonneg p.valid.1 (heads.probability_nonneg i)) whole, ?_⟩
    by_cases impossible : (blend p tails heads).probability i = 0
    · rw [impossible]; grind
    · have : p.value * heads.probability i / (blend p tails heads).probability i
          = 1 - (1 - p.value) * tails.probability i / (blend p tails heads).probability i := by
        grind [blend_probability p tails heads i]
      grind

/-- The score given the coin. An outcome that cannot occur gets zero. -/
def completeScore (i z : Nat) : Rat :=
  if (blend p tails heads).probability i = 0 then 0 else (if z = 0 then tails else heads).score i

/-- Fisher's identity holds for a blend: its score is the posterior mean of its components'. -/
theorem blend_score (i : Nat) : (coin (posterior p tails heads i)).mean
    (completeScore p tails heads i) = (blend p tails heads).score i := by
  have drifts : (blend p tails heads).drift i
      = (1 - p.value) * tails.drift i + p.value * heads.drift i := by grind [drift, blend]
  rw [← tails.probability_mul_score, ← heads.probability_mul_score] at drifts
  rw [coin_mean, score, drifts]
  by_cases impossible : (blend p tails heads).probability i = 0
  · simp [completeScore, impossible, Rat.div_def, Rat.add_zero]
  · simp only [completeScore, impossible, posterior, if_true, if_false, Nat.one_ne_zero]
    grind [blend_probability p tails heads i]

/-- One step of the sampler that stays put half of the time. -/
def lazySampler : Sampler (blend p tails heads).noise Nat Nat where
  posterior i := coin (posterior p tails heads i)
  complete := completeScore p tails heads
  run i z := coin ⟨((if z = 0 then 0 else 1) + (posterior p tails heads i).value) / 2, by
    grind [(posterior p tails heads i).valid]⟩
  average := completeScore p tails heads
  score_eq := blend_score p tails heads
  stationary i := by
    simp only [coin_mean]
    grind
  l1_average _ _ := trivial
  l2_expected _ := trivial
  l1_square := trivial

end Histogram
end PyVerify

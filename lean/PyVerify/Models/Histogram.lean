import PyVerify.Information.Ceiling

/-! # Noise for which Stein's identity is proved

Noise with a histogram density, on bins of unit width, is added to an amplitude `|A| ≤ 1/2`, and the
sum is rounded to the nearest bin edge. Each outcome's probability is then affine in `A`, so
derivatives need no limits, and Stein's identity is summation by parts.
-/

namespace PyVerify

/-- The expectation over the outcomes `0, …, size - 1`, which have these probabilities. -/
def Expectation.finite (size : Nat) (probability : Nat → Rat)
    (nonneg : ∀ i < size, 0 ≤ probability i) (unit : sum size probability = 1) :
    Expectation Nat Rat where
  mean f := sum size fun i => probability i * f i
  L1 _ := True
  L2 _ := True
  l2_const _ := trivial
  l2_linear _ _ _ _ := trivial
  l1_linear _ _ _ _ := trivial
  l1_mul _ _ := trivial
  mean_const a := by
    rw [sum_congr fun i _ => Rat.mul_comm _ a, sum_scale, unit, Rat.mul_one]
  mean_linear a b _ _ := sum_linear a b (by grind)
  mean_nonneg _ positive := sum_nonneg fun i inside => mul_nonneg (nonneg i inside) (positive i)

/-- A density with the height `weight i` between the edges `i - 1` and `i`, for `1 ≤ i ≤ bins`. -/
structure Histogram (bins : Nat) where
  weight : Nat → Rat
  nonneg i : 0 ≤ weight i
  first : weight 0 = 0
  last : weight (bins + 1) = 0
  unit : sum (bins + 1) (fun i => (weight i + weight (i + 1)) / 2) = 1

namespace Histogram
variable {bins : Nat} (H : Histogram bins)

/-- The probability of the outcome `i` at the amplitude zero. -/
def probability (i : Nat) : Rat := (H.weight i + H.weight (i + 1)) / 2

/-- Its derivative in the amplitude. -/
def drift (i : Nat) : Rat := H.weight i - H.weight (i + 1)

/-- The derivative of its logarithm. -/
def score (i : Nat) : Rat := H.drift i / H.probability i

/-- `E[∇f]`: the mean difference of `f` across a bin. -/
def slope (f : Nat → Rat) : Rat := sum bins fun i => H.weight (i + 1) * (f (i + 1) - f i)

/-- No outcome of a histogram has a negative probability. -/
theorem probability_nonneg (i : Nat) : 0 ≤ H.probability i := by
  grind [probability, H.nonneg i, H.nonneg (i + 1)]

/-- The probability times the score is the probability's derivative, even where it is zero. -/
theorem probability_mul_score (i : Nat) : H.probability i * H.score i = H.drift i := by
  by_cases impossible : H.probability i = 0
  · have : H.drift i = 0 := by grind [probability, drift, H.nonneg i, H.nonneg (i + 1)]
    grind
  · grind [score]

/-- The mean difference of f across a bin is the derivative of E[f] in the amplitude. -/
theorem slope_eq (f : Nat → Rat) : H.slope f = sum (bins + 1) fun i => H.drift i * f i := by
  simp only [drift, slope]
  rw [sum_by_parts, H.first, H.last]
  grind

/-- Stein's identity, E[f s] = E[∇f], holds for every function of rounded histogram noise. -/
theorem stein (f : Nat → Rat) :
    sum (bins + 1) (fun i => H.probability i * (f i * H.score i)) = H.slope f := by
  rw [slope_eq]
  exact sum_congr fun i _ => by grind [H.probability_mul_score i]

/-- The histogram as noise. Every function is regular. -/
def noise : Noise Nat Rat where
  toExpectation := .finite (bins + 1) H.probability (fun i _ => H.probability_nonneg i) H.unit
  score := H.score
  slope := H.slope
  Regular _ := True
  l2_score := trivial
  l2_of_regular _ := trivial
  stein _ := H.stein _
  mean_score := by
    have constant : H.slope (fun _ => 1) = 0 := sum_eq_zero (by grind)
    simpa only [Expectation.finite, Rat.one_mul, constant] using H.stein fun _ => 1

/-- Heights in proportion to `counts`, from the first bin on. -/
def heights (counts : List Nat) (i : Nat) : Rat :=
  ((0 :: counts).getD i 0 : Nat) / (counts.sum : Rat)

/-- The histogram with these counts. -/
def ofCounts (bins : Nat) (counts : List Nat)
    (last : heights counts (bins + 1) = 0 := by decide +kernel)
    (unit : sum (bins + 1) (fun i => (heights counts i + heights counts (i + 1)) / 2) = 1 := by
      decide +kernel) : Histogram bins where
  weight := heights counts
  nonneg _ := div_nonneg Rat.natCast_nonneg Rat.natCast_nonneg
  first := by simp [heights, Rat.div_def]
  last := last
  unit := unit

end Histogram
end PyVerify

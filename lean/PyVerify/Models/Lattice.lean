import PyVerify.Information.Processing

/-! # Noise on finitely many outcomes

Each outcome's probability is affine in the amplitude, so the score is a quotient of two numbers
and the kernel can compute every quantity of the theory.

Rounded noise is an example. Noise with a histogram density, on bins of unit width, is added to an
amplitude `|A| ≤ 1/2`, and the sum is rounded to the nearest bin edge.
-/

namespace PyVerify
variable {Ω Ω' : Type}

/-- The probabilities are a law, and the drifts move it only among outcomes that can occur. -/
abbrev IsDriftingLaw (size : Nat) (point : Nat → Ω) (probability drift : Ω → Rat) : Prop :=
  (∀ i < size, 0 ≤ probability (point i) ∧ (probability (point i) = 0 → drift (point i) = 0)) ∧
    sum size (fun i => probability (point i)) = 1 ∧ sum size (fun i => drift (point i)) = 0

/-- At the amplitude `A`, the outcome `ω` has the chance `probability ω + A * drift ω`. The outcomes
are `point 0, …, point (size - 1)`. -/
structure Lattice (Ω : Type) where
  size : Nat
  point : Nat → Ω
  probability : Ω → Rat
  drift : Ω → Rat
  valid : IsDriftingLaw size point probability drift := by decide +kernel

/-- Weights that are gathered by `index` give the same sum of any function of that index. -/
theorem sum_gathered {m n : Nat} {a b : Nat → Rat} (index : Nat → Nat)
    (inside : ∀ i < m, index i < n)
    (gathered : ∀ j < n, sum m (fun i => a i * identity (index i) j) = b j) (f : Nat → Rat) :
    sum m (fun i => a i * f (index i)) = sum n fun j => b j * f j := by
  rw [sum_congr fun j within => congrArg (· * f j) (gathered j within).symm, ← sum_transpose]
  exact sum_congr fun i within => by rw [sum_identity (inside i within) fun _ _ => rfl]

namespace Lattice
variable (L : Lattice Ω)

/-- The derivative of the logarithm of an outcome's probability. -/
def score (ω : Ω) : Rat := L.drift ω / L.probability ω

/-- The law at the amplitude zero. -/
def law : Expectation Ω Rat :=
  .finite L.size L.point _ (fun i inside => (L.valid.1 i inside).1) L.valid.2.1

/-- The likelihood ratio 1 + A s gives each outcome its probability at the amplitude A. -/
theorem ratio_gives_law (f : Ω → Rat) (A : Rat) : L.law.inner f (fun ω => 1 + A * L.score ω)
    = 1 * sum L.size (fun i => L.probability (L.point i) * f (L.point i))
      + A * sum L.size fun i => L.drift (L.point i) * f (L.point i) :=
  sum_linear _ _ fun i inside => by
    by_cases L.probability (L.point i) = 0 <;> grind [score, (L.valid.1 i inside).2]

/-- The lattice as noise. -/
def noise : Noise Ω Rat where
  toExpectation := L.law
  ratio A ω := 1 + A * L.score ω
  ratio_zero := by grind
  l2_ratio _ := trivial
  mean_ratio A := by
    have := L.ratio_gives_law (fun _ => 1) A
    simp only [Expectation.inner, Rat.one_mul, Rat.mul_one, L.valid.2] at this
    grind
  score := L.score
  is_score := ⟨trivial, fun _ _ => ⟨1, by decide, fun A _ _ _ => by
    refine Rat.le_trans (Std.le_of_eq (sum_eq_zero fun i _ => ?_)) (by grind)
    grind [Shifts.gap]⟩⟩

/-- The slope of a mean is the sum of the function times each outcome's drift. -/
theorem slope_eq (f : Ω → Rat) :
    L.noise.slope f = sum L.size fun i => L.drift (L.point i) * f (L.point i) := by
  rw [← stein _ trivial]
  refine sum_congr fun i inside => ?_
  show _ * (_ * L.score _) = _
  by_cases L.probability (L.point i) = 0 <;> grind [score, (L.valid.1 i inside).2]

/-- `step` takes the outcome `i` of `L` to the outcome `index i` of `M`, and the laws agree. -/
abbrev Gathers [DecidableEq Ω'] (M : Lattice Ω') (step : Ω → Ω') (index : Nat → Nat) : Prop :=
  (∀ i < L.size, index i < M.size ∧ step (L.point i) = M.point (index i)) ∧ ∀ j < M.size,
    sum L.size (fun i => L.probability (L.point i) * identity (index i) j)
      = M.probability (M.point j) ∧
    sum L.size (fun i => L.drift (L.point i) * identity (index i) j) = M.drift (M.point j)

/-- Gathering the outcomes of one lattice into those of another is a processing. -/
theorem processing [DecidableEq Ω'] {M : Lattice Ω'} {step : Ω → Ω'} (index : Nat → Nat)
    (gathers : L.Gathers M step index) : Processing L.noise M.noise step := by
  have moved {a b : Nat → Rat}
      (gathered : ∀ j < M.size, sum L.size (fun i => a i * identity (index i) j) = b j)
      (f : Ω' → Rat) : sum L.size (fun i => a i * f (step (L.point i)))
        = sum M.size fun j => b j * f (M.point j) := by
    rw [← sum_gathered (a := a) (b := b) index (fun i h => (gathers.1 i h).1) gathered]
    exact sum_congr fun i h => by rw [(gathers.1 i h).2]
  have means := moved fun j h => (gathers.2 j h).1
  refine ⟨fun _ => trivial, fun _ => means _, fun {f} A _ => ?_⟩
  refine (L.ratio_gives_law _ A).trans (.trans ?_ (M.ratio_gives_law f A).symm)
  rw [means, moved fun j h => (gathers.2 j h).2]

end Lattice

/-- A density with the height `weight i` between the edges `i - 1` and `i`, for `1 ≤ i ≤ bins`. -/
structure Histogram (bins : Nat) where
  weight : Nat → Rat
  nonneg i : 0 ≤ weight i
  first : weight 0 = 0
  last : weight (bins + 1) = 0
  unit : sum (bins + 1) (fun i => (weight i + weight (i + 1)) / 2) = 1

namespace Histogram
variable {bins : Nat} (H : Histogram bins)

/-- The chance of rounding to the edge `i` at the amplitude zero: half of each bin beside it. -/
def probability (i : Nat) : Rat := (H.weight i + H.weight (i + 1)) / 2

/-- A shift by `A` brings in that much more of the bin below, and less of the one above. -/
def drift (i : Nat) : Rat := H.weight i - H.weight (i + 1)

/-- The rounded noise. -/
def lattice : Lattice Nat where
  size := bins + 1
  point := id
  probability := H.probability
  drift := H.drift
  valid := by
    refine ⟨fun i _ => by grind [probability, drift, H.nonneg i, H.nonneg (i + 1)], H.unit, ?_⟩
    have := sum_by_parts bins H.weight fun _ => 1
    rw [sum_eq_zero (n := bins) (by grind), H.first, H.last] at this
    simp only [Rat.mul_one] at this
    exact this.trans (by grind)

/-- The histogram as noise. -/
abbrev noise : Noise Nat Rat := H.lattice.noise

/-- For rounded noise, the slope of E[f] is E[∇f], the mean difference of f across a bin. -/
theorem slope_is_mean_gradient (f : Nat → Rat) :
    H.noise.slope f = sum bins fun i => H.weight (i + 1) * (f (i + 1) - f i) := by
  refine (H.lattice.slope_eq f).trans ((sum_by_parts bins H.weight f).trans ?_)
  grind [H.first, H.last]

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

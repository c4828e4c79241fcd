import PyVerify.Information.Score

/-! # The excess score

Stam's inequality for all templates at once. With `J = E[s sᵀ]` and the covariance `N = E[n nᵀ]`,
the matrix `Δ = J - N⁻¹` is positive semi-definite.
-/

namespace PyVerify
variable {Ω K : Type} [OrderedField K]

/-- `uᵀ M v`, in `size` dimensions. -/
def form (size : Nat) (M : Nat → Nat → K) (u v : Nat → K) : K :=
  sum size fun i => u i * sum size fun j => M i j * v j

/-- Noise in `size` pixels, with its shifts along each of them. -/
structure PixelNoise (Ω K : Type) [OrderedField K] (size : Nat) extends Expectation Ω K where
  /-- The noise in each pixel, `n`, with its mean removed. -/
  pixel : Nat → Ω → K
  /-- The same noise, for a source that fills one pixel. -/
  along : Nat → Noise Ω K
  same_law i : (along i).toExpectation = toExpectation
  l2_pixel i : L2 (pixel i)
  /-- A source in one pixel moves the mean of that pixel, and of no other. -/
  moves : ∀ i < size, ∀ j < size, (along i).slope (pixel j) = identity i j

/-- The weighted sum `uᵀf` of random variables. -/
def weighted (size : Nat) (u : Nat → K) (f : Nat → Ω → K) : Ω → K :=
  fun ω => sum size fun i => u i * f i ω

/-- A weighted sum of square-integrable functions is one too, and E[(uᵀf) g] = uᵀ E[f g]. -/
theorem Expectation.inner_weighted (E : Expectation Ω K) (size : Nat) (u : Nat → K)
    {f : Nat → Ω → K} (hf : ∀ i, E.L2 (f i)) :
    E.L2 (weighted size u f) ∧ ∀ g, E.L2 g →
      E.inner (weighted size u f) g = sum size fun i => u i * E.inner (f i) g := by
  induction size with
  | zero =>
    exact ⟨E.l2_const 0, fun g _ =>
      (E.mean_congr (by grind [weighted, sum])).trans (E.mean_const 0)⟩
  | succ n ih =>
    have step : weighted (n + 1) u f = fun ω => 1 * weighted n u f ω + u n * f n ω := by
      funext ω
      grind [weighted, sum]
    rw [step]
    refine ⟨E.l2_linear _ _ ih.1 (hf n), fun g hg => ?_⟩
    rw [E.inner_linear _ _ ih.1 (hf n) hg, ih.2 g hg, sum]
    grind

/-- E[(uᵀf)(vᵀg)] = uᵀ E[f gᵀ] v. -/
theorem Expectation.inner_eq_form (E : Expectation Ω K) (size : Nat) (u v : Nat → K)
    {f g : Nat → Ω → K} (hf : ∀ i, E.L2 (f i)) (hg : ∀ i, E.L2 (g i)) :
    E.inner (weighted size u f) (weighted size v g)
      = form size (fun i j => E.inner (f i) (g j)) u v := by
  rw [(E.inner_weighted size u hf).2 _ (E.inner_weighted size v hg).1]
  refine sum_congr fun i _ => congrArg _ ?_
  rw [E.inner_comm, (E.inner_weighted size v hg).2 _ (hf i)]
  exact sum_congr fun j _ => by grind [E.inner_comm (f i) (g j)]

variable {size : Nat} (N : PixelNoise Ω K size)

/-- The score in each pixel, `s = -∇ log p(n)`. -/
def PixelNoise.score (i : Nat) : Ω → K := (N.along i).score

/-- The score in each pixel has a finite variance. -/
theorem PixelNoise.l2_score (i : Nat) : N.L2 (N.score i) :=
  N.same_law i ▸ (N.along i).l2_score

/-- Stein's identity for linear functions: E[s nᵀ] = 1. -/
theorem PixelNoise.score_inverts_noise (i : Nat) (inside : i < size) (j : Nat) (within : j < size) :
    N.inner (N.score i) (N.pixel j) = identity i j := by
  rw [← N.moves i inside j within, ← stein _ (N.same_law i ▸ N.l2_pixel j), N.same_law,
    N.inner_comm, score]

/-- `P` is the inverse of the covariance. -/
abbrev PixelNoise.HasPrecision (P : Nat → Nat → K) : Prop :=
  ∀ i < size, ∀ j < size,
    sum size (fun k => N.inner (N.pixel i) (N.pixel k) * P k j) = identity i j

/-- `Δ = J - N⁻¹`, where `P` is `N⁻¹`. -/
def PixelNoise.excess (P : Nat → Nat → K) (i j : Nat) : K :=
  N.inner (N.score i) (N.score j) - P i j

/-- **The excess score is never negative.** Δ = J − N⁻¹ has τᵀΔτ ≥ 0 in every direction τ. -/
theorem excess_score_nonneg {P : Nat → Nat → K} (inverse : N.HasPrecision P) (τ : Nat → K) :
    0 ≤ form size (N.excess P) τ τ := by
  -- With the matched filter's weights w = N⁻¹τ, the claim is E[(τᵀs - wᵀn)²] ≥ 0.
  let w k := sum size fun j => P k j * τ j
  have solves : ∀ i < size, sum size (fun k => N.inner (N.pixel i) (N.pixel k) * w k) = τ i := by
    intro i inside
    rw [← sum_identity inside (inverse i inside) τ, sum_transpose]
  have cross : form size (fun i j => N.inner (N.score i) (N.pixel j)) τ w = form size P τ τ :=
    sum_congr fun i inside => by rw [sum_identity inside (N.score_inverts_noise i inside)]
  have filter : form size (fun i j => N.inner (N.pixel i) (N.pixel j)) w w = form size P τ τ :=
    sum_congr fun i inside => by
      rw [solves i inside]
      exact Lean.Grind.CommSemiring.mul_comm _ _
  have split : form size (N.excess P) τ τ
      = 1 * form size (fun i j => N.inner (N.score i) (N.score j)) τ τ + -1 * form size P τ τ :=
    sum_linear _ _ fun i _ => by
      rw [sum_linear (f := fun j => N.inner (N.score i) (N.score j) * τ j)
        (g := fun j => P i j * τ j) 1 (-1) (by grind [PixelNoise.excess])]
      grind
  have square := N.quadratic_nonneg 1 (-1) (N.inner_weighted size τ N.l2_score).1
    (N.inner_weighted size w N.l2_pixel).1
  simp only [N.inner_eq_form, N.l2_score, N.l2_pixel, implies_true, cross, filter] at square
  grind

end PyVerify

import PyVerify.Basic.Order

/-! # Finite sums

Vectors are functions on the natural numbers, of which a sum reads the first `n` values.
-/

namespace PyVerify
open Lean.Grind

section Ring
variable {K : Type} [CommRing K] {n : Nat} {f g : Nat → K}

/-- `f 0 + ⋯ + f (n - 1)`. -/
def sum : Nat → (Nat → K) → K
  | 0, _ => 0
  | n + 1, f => sum n f + f n

/-- Sums with the same terms are equal. -/
theorem sum_congr (same : ∀ i < n, f i = g i) : sum n f = sum n g := by
  induction n <;> grind [sum]

/-- A sum of zeros is zero. -/
theorem sum_eq_zero (zero : ∀ i < n, f i = 0) : sum n f = 0 := by
  induction n <;> grind [sum]

/-- A sum splits over addition. -/
theorem sum_add (n : Nat) (f g : Nat → K) : sum n (fun i => f i + g i) = sum n f + sum n g := by
  induction n <;> grind [sum]

/-- A constant factor moves out of a sum. -/
theorem sum_scale (n : Nat) (a : K) (f : Nat → K) : sum n (fun i => a * f i) = a * sum n f := by
  induction n <;> grind [sum]

/-- A sum is linear in its terms. -/
theorem sum_linear (a b : K) {h : Nat → K} (split : ∀ i < n, h i = a * f i + b * g i) :
    sum n h = a * sum n f + b * sum n g := by
  rw [sum_congr split, sum_add, sum_scale, sum_scale]

/-- A sum with one term that is not zero equals that term. -/
theorem sum_single {j : Nat} (inside : j < n) (zero : ∀ i < n, i ≠ j → f i = 0) :
    sum n f = f j := by
  induction n with
  | zero => omega
  | succ n ih =>
    by_cases last : j = n
    · have := sum_eq_zero (n := n) (f := f) (by grind)
      grind [sum]
    · grind [sum]

/-- Two sums may be taken in either order. -/
theorem sum_swap (m n : Nat) (f : Nat → Nat → K) :
    sum m (fun i => sum n (f i)) = sum n fun j => sum m fun i => f i j := by
  induction m with
  | zero => exact (sum_eq_zero fun _ _ => rfl).symm
  | succ m ih => simp only [sum, sum_add, ih]

/-- Summation by parts, the discrete form of the integration behind Stein's identity. -/
theorem sum_by_parts (n : Nat) (w f : Nat → K) :
    sum (n + 1) (fun i => (w i - w (i + 1)) * f i)
      = sum n (fun i => w (i + 1) * (f (i + 1) - f i)) + w 0 * f 0 - w (n + 1) * f n := by
  induction n <;> grind [sum]

end Ring

/-- A sum of non-negative terms is non-negative. -/
theorem sum_nonneg {K : Type} [OrderedField K] {n : Nat} {f : Nat → K}
    (nonneg : ∀ i < n, 0 ≤ f i) : 0 ≤ sum n f := by
  induction n <;> grind [sum]

end PyVerify

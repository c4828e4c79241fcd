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

/-- A sum of quadratic forms in a and b is one too. -/
theorem sum_quadratic (a b : K) {h q : Nat → K}
    (split : ∀ i < n, q i = a * a * f i + 2 * a * b * g i + b * b * h i) :
    sum n q = a * a * sum n f + 2 * a * b * sum n g + b * b * sum n h := by
  rw [sum_congr split, sum_add, sum_add, sum_scale, sum_scale, sum_scale]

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

/-- A sum over `m` rows of `n` terms is one sum over all their terms. -/
theorem sum_rows (m n : Nat) (f : Nat → Nat → K) :
    sum m (fun i => sum n (f i)) = sum (m * n) fun k => f (k / n) (k % n) := by
  have append (g : Nat → K) a b : sum (a + b) g = sum a g + sum b fun k => g (a + k) := by
    induction b with
    | zero => grind [sum]
    | succ b ih => rw [← Nat.add_assoc, sum, sum, ih]; grind
  induction m with
  | zero => rw [Nat.zero_mul]; rfl
  | succ m ih =>
    rw [sum, ih, Nat.succ_mul, append]
    refine congrArg _ (sum_congr fun k inside => ?_)
    rw [Nat.mul_comm, Nat.mul_add_div (by omega), Nat.mul_add_mod, Nat.div_eq_of_lt inside,
      Nat.mod_eq_of_lt inside, Nat.add_zero]

/-- The identity matrix. -/
def identity (i j : Nat) : K := if i = j then 1 else 0

/-- A row of the identity matrix picks one component of a vector. -/
theorem sum_identity {i : Nat} {row : Nat → K} (inside : i < n)
    (unit : ∀ j < n, row j = identity i j) (v : Nat → K) :
    sum n (fun j => row j * v j) = v i := by
  rw [sum_single inside (by grind [identity])]
  grind [identity]

/-- A matrix moves from one side of a dot product to the other as its transpose. -/
theorem sum_transpose (m n : Nat) (M : Nat → Nat → K) (u v : Nat → K) :
    sum m (fun i => u i * sum n fun j => M i j * v j)
      = sum n fun j => (sum m fun i => u i * M i j) * v j := by
  simp only [← sum_scale]
  rw [sum_swap]
  refine sum_congr fun j _ => ?_
  rw [CommSemiring.mul_comm _ (v j), ← sum_scale]
  exact sum_congr (by grind)

/-- The sum of `term` over a list. -/
def total {α : Type} (term : α → K) : List α → K
  | [] => 0
  | item :: rest => term item + total term rest

/-- The sum over the list `0, …, n - 1` is the sum of the first `n` terms. -/
theorem total_range (n : Nat) (f : Nat → K) : total f (List.range n) = sum n f := by
  have append (first second : List Nat) :
      total f (first ++ second) = total f first + total f second := by
    induction first <;> grind [total]
  induction n <;> grind [total, sum, List.range_succ]

end Ring

/-- A sum of non-negative terms is non-negative. -/
theorem sum_nonneg {K : Type} [OrderedField K] {n : Nat} {f : Nat → K}
    (nonneg : ∀ i < n, 0 ≤ f i) : 0 ≤ sum n f := by
  induction n <;> grind [sum]

/-- Larger terms give a larger sum. -/
theorem sum_mono {K : Type} [OrderedField K] {n : Nat} {f g : Nat → K}
    (le : ∀ i < n, f i ≤ g i) : sum n f ≤ sum n g := by
  induction n <;> grind [sum]

end PyVerify

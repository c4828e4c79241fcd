import PyVerify.Basic.Sum

/-! # Sparse integer vectors

The checker works on the entries that are listed. The claims are about the dense vectors that those
entries stand for.
-/

namespace PyVerify
open Lean.Grind

/-- Pairs of an index and a value. -/
abbrev Sparse := List (Nat × Int)

/-- The dense vector. -/
def dense : Sparse → Nat → Int
  | [], _ => 0
  | (index, value) :: rest, i => (if index = i then value else 0) + dense rest i

/-- Whether the indices rise strictly, from `start` or more to less than `size`. -/
def rising (start size : Nat) : Sparse → Bool
  | [] => true
  | (index, _) :: rest => start ≤ index && index < size && rising (index + 1) size rest

/-- A sparse vector is zero outside the range of its indices. -/
theorem dense_outside {start size i : Nat} {v : Sparse} (ordered : rising start size v = true)
    (outside : i < start ∨ size ≤ i) : dense v i = 0 := by
  fun_induction rising start size v <;> grind [dense]

/-- A sum over a dense vector needs only the listed entries, if a zero contributes nothing. -/
theorem sum_dense_cons {K : Type} [CommRing K] {start size index : Nat} {value : Int}
    {rest : Sparse} (g : Nat → Int → K) (zero : ∀ i, g i 0 = 0)
    (ordered : rising start size ((index, value) :: rest) = true) :
    sum size (fun i => g i (dense ((index, value) :: rest) i))
      = g index value + sum size fun i => g i (dense rest i) := by
  simp only [rising, Bool.and_eq_true, decide_eq_true_eq] at ordered
  have unlisted : dense rest index = 0 := dense_outside ordered.2 (by omega)
  have single : sum size (fun i => if i = index then g index value else 0) = g index value := by
    rw [sum_single ordered.1.2 (by grind), if_pos rfl]
  rw [← single, ← sum_add]
  refine sum_congr fun i _ => ?_
  by_cases same : index = i
  · subst same
    simp only [dense, unlisted, if_true, Int.add_zero]
    grind
  · simp only [dense, same, if_false, Int.zero_add]
    grind

/-- `target + weight · v`. -/
def addScaled (target : Array Int) (weight : Int) : Sparse → Array Int
  | [] => target
  | (index, value) :: rest => addScaled (target.modify index (· + weight * value)) weight rest

/-- Adding the listed entries adds the dense vector. -/
theorem addScaled_get (target : Array Int) (weight : Int) (v : Sparse) (i : Nat) :
    (addScaled target weight v)[i]? = target[i]?.map (· + weight * dense v i) := by
  fun_induction addScaled target weight v with
  | case1 => simp [dense]
  | case2 target index value rest ih =>
    rw [ih, Array.getElem?_modify]
    cases target[i]? <;> grind [dense]

/-- The array of `f 0, …, f (size - 1)`. -/
@[inline] def tabulate {α : Type} (size : Nat) (f : Nat → α) : Array α :=
  Array.ofFn (n := size) fun i => f i

/-- A table holds the values of its function. -/
theorem tabulate_get {α : Type} {size i : Nat} (f : Nat → α) (inside : i < size) (other : α) :
    (tabulate size f).getD i other = f i := by
  simp [tabulate, inside]

/-- `reached + Σ vᵢ fᵢ`, over the listed entries. -/
@[specialize] def dot (f : Nat → Int) (reached : Int) : Sparse → Int
  | [] => reached
  | (index, value) :: rest =>
    let factor := f index
    dot f (if factor = 0 then reached else reached + value * factor) rest

/-- The product over the listed entries is the dense one. -/
theorem dot_eq {start size : Nat} {v : Sparse} (ordered : rising start size v = true)
    (f : Nat → Int) (reached : Int) :
    dot f reached v = reached + sum size fun i => dense v i * f i := by
  induction v generalizing start reached with
  | nil => simp [dot, dense, sum_eq_zero]
  | cons entry rest ih =>
    rw [dot, ih (start := entry.1 + 1) (by grind [rising]),
      sum_dense_cons (fun i value => value * f i) (by simp) ordered]
    grind

/-- The entries of `f 0, …, f (size - 1)` that are not zero, and then `rest`. -/
@[specialize] def listed (f : Nat → Int) (rest : Sparse) : Nat → Sparse
  | 0 => rest
  | size + 1 => listed f (if f size = 0 then rest else (size, f size) :: rest) size

/-- Listing the entries of a vector loses none of them. -/
theorem dense_listed (f : Nat → Int) (rest : Sparse) (size i : Nat) :
    dense (listed f rest size) i = (if i < size then f i else 0) + dense rest i := by
  fun_induction listed f rest size <;> grind [dense]

/-- Dropping the zeros, and the indices that are not kept, changes no other entry. -/
theorem dense_filter (kept : Nat → Bool) (v : Sparse) (i : Nat) :
    dense (v.filter fun entry => kept entry.1 && entry.2 != 0) i
      = if kept i then dense v i else 0 := by
  induction v <;> grind [dense]

attribute [local instance] Ring.intCast in
/-- A sum of integers is the same in any ring. -/
theorem sum_intCast {K : Type} [CommRing K] (n : Nat) (f : Nat → Int) :
    sum n (fun i => (f i : K)) = (sum n f : Int) := by
  induction n with
  | zero => exact Ring.intCast_zero.symm
  | succ n ih => rw [sum, sum, ih, Ring.intCast_add]

end PyVerify

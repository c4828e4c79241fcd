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

end PyVerify

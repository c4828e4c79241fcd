import PyVerify.Certificate.Instrument

/-! # The executable specification

What the real-time kernels must decide, in exact arithmetic: sum the largest terms first, and stop
as soon as the verdict is settled either way.
-/

namespace PyVerify

/-- A bound on a sum whose largest term comes first: that term, once for every term. -/
def boundByFirst {α : Type} (term : α → Rat) (items : List α) : Option Rat :=
  items.head?.map fun first => items.length * term first

/-- Whether the coefficient `j` responds, by the early exit. -/
def Instrument.specified (I : Instrument) (j : Nat) : Bool :=
  earlyExit (I.term j) (boundByFirst (I.term j)) (I.threshold * I.threshold) 0 <|
    (I.column j).entries.mergeSort fun a b => I.term j b ≤ I.term j a

/-- A sum is at most its largest term times the number of terms. -/
theorem total_le_length_mul {α : Type} {term : α → Rat} {most : Rat} {items : List α}
    (le : ∀ item ∈ items, term item ≤ most) : total term items ≤ items.length * most := by
  induction items with
  | nil => simp [total]
  | cons item rest ih =>
    have := ih (by grind)
    have := le item (by simp)
    simp only [total, List.length_cons, Rat.natCast_add, Rat.add_mul]
    grind

/-- **The specification is exact.** The executable early exit, largest terms first, says that a
coefficient responds exactly when its full response reaches the threshold. -/
theorem specification_agrees_with_full_sum {I : Instrument} (valid : I.wellFormed = true)
    (j : Nat) : I.specified j = true ↔ I.Responds j := by
  have sorted := List.pairwise_mergeSort (le := fun a b => I.term j b ≤ I.term j a)
    (by grind) (by grind) (I.column j).entries
  rw [Instrument.specified, Instrument.Responds, Instrument.squaredResponse_eq_total valid,
    early_exit_agrees_with_full_sum (I.term_nonneg j) (List.mergeSort_perm _ _)]
  · grind
  · intro rest most suffix known
    have sorted := sorted.sublist suffix.sublist
    cases rest with
    | nil => cases known
    | cons first rest =>
      cases known
      exact total_le_length_mul <| List.forall_mem_cons.mpr
        ⟨Rat.le_refl, fun _ later => of_decide_eq_true (List.rel_of_pairwise_cons sorted later)⟩

end PyVerify

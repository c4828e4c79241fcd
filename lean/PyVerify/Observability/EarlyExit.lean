import PyVerify.Basic.Sum

/-! # The early exit

A squared response is a sum of non-negative terms. A partial sum that reaches the threshold settles
the verdict, and so does a bound on the rest that leaves the sum short of it.
-/

namespace PyVerify
variable {α K : Type} [OrderedField K] {term : α → K}

/-- Whether `reached` plus the sum reaches the threshold, reading no more terms than it must.
`bound rest` is an upper bound on the sum of the terms that are left, where one is known. -/
@[specialize] def earlyExit (term : α → K) (bound : List α → Option K) [DecidableLE K]
    (threshold reached : K) : List α → Bool
  | [] => threshold ≤ reached
  | item :: rest =>
    if threshold ≤ reached then true
    else if (bound (item :: rest)).any fun most => ¬ threshold ≤ reached + most then false
    else earlyExit term bound threshold (reached + term item) rest

/-- A full sum of non-negative terms is non-negative. -/
theorem total_nonneg (nonneg : ∀ item, 0 ≤ term item) (items : List α) : 0 ≤ total term items := by
  induction items <;> grind [total]

/-- Larger terms give a larger full sum. -/
theorem total_mono {larger : α → K} {items : List α}
    (le : ∀ item ∈ items, term item ≤ larger item) : total term items ≤ total larger items := by
  induction items <;> grind [total]

/-- The full sum does not depend on the order of its terms. -/
theorem total_perm {order items : List α} (perm : order.Perm items) :
    total term order = total term items := by
  induction perm <;> grind [total]

/-- **The early exit is exact.** For non-negative terms in any order, stopping when the partial sum
reaches the threshold, or when a bound on the rest rules that out, gives the full sum's verdict. -/
theorem early_exit_agrees_with_full_sum [DecidableLE K] {bound : List α → Option K}
    {order items : List α} (nonneg : ∀ item, 0 ≤ term item) (perm : order.Perm items)
    (valid : ∀ rest most, rest <:+ order → bound rest = some most → total term rest ≤ most)
    (threshold reached : K) :
    earlyExit term bound threshold reached order = true
      ↔ threshold ≤ reached + total term items := by
  rw [← total_perm perm]
  clear perm
  induction order generalizing reached with
  | nil => grind [earlyExit, total]
  | cons item rest ih =>
    have later := ih (fun tail most suffix =>
      valid tail most (suffix.trans (List.suffix_cons _ _))) (reached + term item)
    have here := fun most => valid _ most (List.suffix_refl _)
    have := total_nonneg nonneg (item :: rest)
    cases known : bound (item :: rest) <;> grind [earlyExit, total]

end PyVerify

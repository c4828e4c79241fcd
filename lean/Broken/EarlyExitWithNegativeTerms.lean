import PyVerify.Observability.EarlyExit

/-! The early exit, without its non-negative terms.

Rejected with: `grind` failed
Refuted by: PyVerify.early_exit_needs_nonneg_terms
-/

open PyVerify

theorem broken {α K : Type} [OrderedField K] [DecidableLE K] (term : α → K) (items : List α)
    (threshold : K) :
    earlyExit term (fun _ => none) threshold 0 items = true ↔ threshold ≤ 0 + total term items :=
  early_exit_agrees_with_full_sum (by grind) (.refl items) nofun threshold 0

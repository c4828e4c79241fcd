import PyVerify.Information.Moves

/-! Invariance, where only some move of the sweep is in detailed balance.

Rejected with: type mismatch
Refuted by: PyVerify.sweep_needs_every_move_balanced
-/

open PyVerify

theorem broken {K : Type} [OrderedField K] (states : Nat) (moves : List (Move K states))
    (p : Nat → K) (balanced : ∃ T ∈ moves, T.Balances p) :
    (sweep moves).Keeps p :=
  balanced_sweep_keeps_law balanced

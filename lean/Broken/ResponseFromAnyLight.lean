import PyVerify.Certificate.Instrument

/-! A response that counts light which the state does not give.

Rejected with: `grind` failed
Refuted by: PyVerify.response_needs_true_light
-/

open PyVerify

theorem broken (I : Instrument) (j : Nat) (inside : j < I.columns.size) (x : Nat → Rat) :
    I.squaredResponse j ≤ (I.moved x j (I.column j).step + I.moved x j (-(I.column j).step)) / 2 :=
  response_is_what_a_step_does I inside x (by grind)

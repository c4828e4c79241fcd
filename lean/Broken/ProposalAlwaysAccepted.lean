import PyVerify.Information.Moves

/-! Detailed balance, without Metropolis's test.

Rejected with: Type mismatch
Refuted by: PyVerify.proposal_needs_its_test
-/

open PyVerify

theorem broken {K : Type} [OrderedField K] [DecidableLE K] (states : Nat)
    (proposal : Move K states) (p : Nat → K) (law : ∀ u < states, 0 ≤ p u) :
    proposal.Balances p :=
  metropolis_is_balanced proposal law

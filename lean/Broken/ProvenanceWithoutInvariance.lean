import PyVerify.Observability.Provenance

/-! The provenance theorem, without its invariance.

Rejected with: is not definitionally equal to the right-hand side
Refuted by: PyVerify.provenance_needs_invariance
-/

open PyVerify

theorem broken {K Draw Seed Data Output : Type} (measure : (Nat → K) → Draw → Data) (j : Nat)
    (estimator : Data → Seed → Output) (x : Nat → K) (t : K) (noise : Draw) (seed : Seed) :
    estimator (measure (replace x j t) noise) seed = estimator (measure x noise) seed := by
  rfl

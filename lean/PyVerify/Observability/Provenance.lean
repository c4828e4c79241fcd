import PyVerify.Basic.Expectation

/-! # Provenance

An estimator sees the truth only through the data. Where the data do not move with the truth,
neither does the estimate, so the number that it reports there comes from its prior.

A measurement maps a state and a draw of the noise to data. An estimator maps data and a random
seed to any output at all.
-/

namespace PyVerify
open Lean.Grind

section Invariance
variable {K Draw Seed Data Output : Type} {measure : (Nat → K) → Draw → Data} {j : Nat}

/-- The state `x`, with `t` in its coordinate `j`. -/
def replace (x : Nat → K) (j : Nat) (t : K) : Nat → K := fun i => if i = j then t else x i

/-- The data never depend on the coordinate `j`. -/
def BlindTo (measure : (Nat → K) → Draw → Data) (j : Nat) : Prop :=
  ∀ x t noise, measure (replace x j t) noise = measure x noise

/-- The data never change when the state moves along `v`. -/
def BlindAlong [CommRing K] (measure : (Nat → K) → Draw → Data) (v : Nat → K) : Prop :=
  ∀ x t noise, measure (fun i => x i + t * v i) noise = measure x noise

/-- Two states that give the same data agree in the coordinate `j`. -/
def Determines (measure : (Nat → K) → Draw → Data) (j : Nat) : Prop :=
  ∀ x y noise, measure x noise = measure y noise → x j = y j

/-- **Prior, not observation.** If a measurement is invariant to a coordinate, every estimator,
randomised or not, gives the same output whatever the truth in that coordinate. -/
theorem prior_not_observation (blind : BlindTo measure j) (estimator : Data → Seed → Output)
    (x : Nat → K) (t : K) (noise : Draw) (seed : Seed) :
    estimator (measure (replace x j t) noise) seed = estimator (measure x noise) seed := by
  rw [blind]

/-- **Prior, not observation, along a direction.** If a measurement is invariant along a
combination of coordinates, no estimator's output moves with the truth along it. -/
theorem prior_not_observation_along [CommRing K] {v : Nat → K} (blind : BlindAlong measure v)
    (estimator : Data → Seed → Output) (x : Nat → K) (t : K) (noise : Draw) (seed : Seed) :
    estimator (measure (fun i => x i + t * v i) noise) seed = estimator (measure x noise) seed := by
  rw [blind]

end Invariance

/-- If the truth in a blind coordinate is drawn apart from everything else, the output is
statistically independent of it: E[g(truth) h(output)] = E[g(truth)] E[h(output)]. -/
theorem output_independent_of_truth {K Draw Seed Data Output : Type} [OrderedField K]
    {measure : (Nat → K) → Draw → Data} {j : Nat} (blind : BlindTo measure j)
    (estimator : Data → Seed → Output) (truth : Expectation K K)
    (rest : Expectation ((Nat → K) × Draw × Seed) K) {g : K → K} (h : Output → K)
    (hg : truth.L1 g) :
    let statistic t := rest.mean fun (x, noise, seed) =>
      h (estimator (measure (replace x j t) noise) seed)
    truth.mean (fun t => g t * statistic t) = truth.mean g * truth.mean statistic := by
  simp only [prior_not_observation blind, Expectation.mean_const,
    CommSemiring.mul_comm _ (rest.mean _)]
  exact truth.mean_scale _ hg fun _ => rfl

end PyVerify

import PyVerify.Certificate.Soundness
import PyVerify.Certificate.Specification

/-! # No theorem about instruments is vacuous -/

namespace PyVerify

/-- Two sensors with unit noise, and the operator `[[1, 1, 0], [2, 2, 0]]`. -/
def twins (kind : Kind) : Instrument where
  kind := kind
  threshold := 2
  scale := 1
  sensors := #[⟨1, some 4⟩, ⟨1, some 0⟩]
  columns := #[⟨1, [(0, 1), (1, 2)]⟩, ⟨1 / 2, [(0, 1), (1, 2)]⟩, ⟨1, []⟩]

/-- The specification's early exit takes both verdicts on an instrument with two equal columns. -/
theorem twins_take_both_verdicts :
    (twins .linear).specified 0 = true ∧ ¬ (twins .linear).specified 1 = true := by
  have valid : (twins .linear).wellFormed = true := by decide +kernel
  simp only [specification_agrees_with_full_sum valid, Instrument.Responds]
  decide +kernel

/-- In a state that gives its sensors all the light that they are credited with, a coefficient has
r² = 21, and a step moves the data by 85. -/
theorem twins_move_their_data :
    let I := twins .intensity
    (∀ i < 2, (I.sensor i).light ≤ field 3 I.operator (identity 0) i ^ 2) ∧
      I.squaredResponse 0 = 21 ∧
      (I.moved (identity 0) 0 1 + I.moved (identity 0) 0 (-1)) / 2 = 85 := by
  decide +kernel

/-- Two sensors that read one coefficient, with unit weights and a unit ridge. -/
def twoSensors : Inversion Rat := ⟨2, 1, fun _ _ => 1, fun _ => 1, fun _ => 1⟩

/-- An estimator that takes a third of each of two sensors has the error 1/3, so the variance is at
most that. -/
theorem two_sensors_have_a_variance : twoSensors.Proper ∧
    twoSensors.error 0 (fun _ => 1 / 3) = 1 / 3 ∧
    twoSensors.VarianceAtMost 0 (1 / 3) := by
  have proper : twoSensors.Proper := ⟨by decide +kernel, by decide +kernel⟩
  have error : twoSensors.error 0 (fun _ => 1 / 3) = 1 / 3 := by decide +kernel
  exact ⟨proper, error, (variance_le_error proper (by decide) _).mono proper (Std.le_of_eq error)⟩

/-- Each of two sensors has the leverage 1/3. Without one, the variance is at most 1/2, and
no less. -/
theorem losing_one_of_two_meets_the_bound : twoSensors.LeverageAtMost 0 (1 / 3) ∧
    ∀ c, (twoSensors.without (· == 0)).VarianceAtMost 0 c ↔ 1 / 2 ≤ c := by
  refine ⟨fun x => ?_, (variance_is_diagonal_of_inverse (u := fun _ => 1 / 2)
    ⟨by decide +kernel, by decide +kernel⟩ (by decide) (by decide +kernel)).2⟩
  simp only [twoSensors, Inversion.cost, Inversion.power, Inversion.data, field, sum]
  grind

/-- Five actuators: two equal ones, a dead one, one with a sensor of its own, and a healthy one that
is masked. Two sensors that share the equal ones are each lost in one frame. -/
def mirror : Setup where
  given := {
    threshold := 1, scale := 1
    sensors := #[⟨1, some 0⟩, ⟨1, none⟩, ⟨1, some 0⟩]
    columns := #[⟨1, [(0, 4), (1, 4)]⟩, ⟨1, [(0, 4), (1, 4)]⟩, ⟨1, []⟩, ⟨1, [(2, 3)]⟩,
      ⟨1, [(2, 9)]⟩] }
  later := #[#[none, some 0, some 0]]
  mask := #[true, true, true, true, false]

/-- The column of the inverse for the actuator with a sensor of its own, roughly. -/
def own : Witness := ⟨1 / 1024, [(3, 102)]⟩

/-- The difference of the two equal actuators. -/
def difference : Witness := ⟨1, [(0, 1), (1, -1)]⟩

/-- A mirror with equal, dead, healthy and masked actuators has an accepted claim of each kind. -/
theorem mirror_has_every_claim : ∀ claim ∈ [.masked 4, .blind 2, .silent 2, .responds 0,
    .typed 2 .noSignal [], .typed 0 .confounded [difference], .typed 3 .unverified [own],
    .typed 3 .measured [own, own, own], .error 3 (31 / 100) (32 / 100) own own,
    .unseen difference.entries, .faint difference], mirror.scene.Satisfies claim := by
  refine fun claim listed => checker_is_sound (by decide +kernel) ?_
  revert claim
  decide +kernel

/-- The checker rejects a false claim of each kind about that mirror. A masked actuator is neither
blind nor silent. -/
theorem mirror_has_false_claims : ∀ claim ∈ [.masked 3, .blind 4, .silent 4, .responds 4,
    .typed 3 .noSignal [], .typed 3 .confounded [own], .typed 0 .unverified [difference],
    .typed 0 .measured [difference, difference, difference], .error 3 (32 / 100) 1 own own,
    .error 3 (1 / 10) (31 / 100) own own, .unseen [(4, 1)], .unseen [], .faint own],
    (Checker.of mirror.scene).accepts claim = false := by
  decide +kernel

end PyVerify

import PyVerify.Certificate.Checker

/-! # The checker is sound -/

namespace PyVerify
open Lean.Grind
attribute [local instance] Ring.intCast

namespace Instrument
variable {I : Instrument}

/-- Rounding a non-negative number down loses less than one unit, and keeps it non-negative. -/
theorem roundDown_bounds {unit x : Rat} (positive : 0 < unit) (nonneg : 0 ≤ x) :
    0 ≤ roundDown unit x ∧ roundDown unit x ≤ x ∧ x ≤ roundDown unit x + unit := by
  have hu : 0 ≤ unit := by grind
  have whole : 0 ≤ (x / unit).floor := Rat.le_floor_iff.mpr (div_nonneg nonneg hu)
  have below := Rat.mul_le_mul_of_nonneg_right (Rat.floor_le (x / unit)) hu
  have above := Rat.mul_le_mul_of_nonneg_right (Rat.le_of_lt (Rat.lt_floor_add_one (x / unit))) hu
  rw [Rat.div_mul_cancel (by grind)] at below above
  rw [Rat.intCast_add, Rat.add_mul] at above
  exact ⟨Rat.mul_nonneg (Rat.intCast_nonneg.mpr whole) hu, below, by grind [roundDown]⟩

/-- The checker's verdict on a response, rounded sums first, is that of the exact full sum. -/
theorem responds_iff (valid : I.wellFormed = true) (j : Nat) :
    I.responds j = true ↔ I.Responds j := by
  have positive : 0 < I.threshold := by grind [wellFormed]
  have := Rat.mul_pos positive positive
  rw [Responds, squaredResponse_eq_total valid, responds]
  generalize I.threshold * I.threshold = target at *
  have small : 0 < target / 18446744073709551616 := by grind
  generalize target / 18446744073709551616 = unit at *
  have bounds entry := roundDown_bounds small (I.term_nonneg j entry)
  have reaches term (nonneg : ∀ entry, 0 ≤ term entry) :=
    early_exit_agrees_with_full_sum (term := term) (bound := fun _ => none) nonneg
      (.refl (I.column j).entries) nofun target 0
  simp only [Bool.or_eq_true, Bool.and_eq_true]
  rw [reaches _ fun entry => (bounds entry).1, reaches _ (I.term_nonneg j),
    reaches _ fun entry => by grind [bounds entry]]
  have := total_mono (items := (I.column j).entries) fun entry _ => (bounds entry).2.1
  have := total_mono (items := (I.column j).entries) fun entry _ => (bounds entry).2.2
  grind

/-- The checker's sparse product is the dense one. -/
theorem addProduct_get {start : Nat} {v : Sparse} (ordered : rising start I.columns.size v = true)
    (target : Array Int) (i : Nat) :
    (I.addProduct target v)[i]?
      = target[i]?.map (· + sum I.columns.size fun j => I.matrix i j * dense v j) := by
  induction v generalizing start target with
  | nil => simp [addProduct, dense, sum_eq_zero]
  | cons entry rest ih =>
    rw [addProduct, ih (start := entry.1 + 1) (by grind [rising]), addScaled_get,
      sum_dense_cons (fun j weight => I.matrix i j * weight) (by simp) ordered]
    cases target[i]? <;> grind [matrix]

/-- An accepted witness is a null vector of the integer matrix. -/
theorem null_of_accepts {v : Sparse} (valid : I.wellFormed = true)
    (accepted : I.accepts (.unseen v) = true) (i : Nat) :
    sum I.columns.size (fun j => I.matrix i j * dense v j) = 0 := by
  simp only [accepts, Bool.and_eq_true, Array.all_eq_true_iff_forall_mem] at accepted
  by_cases inside : i < I.sensors.size
  · have product := addProduct_get accepted.1.1 (.replicate I.sensors.size 0) i
    simp only [Array.getElem?_replicate, inside, if_true, Option.map_some] at product
    simpa using accepted.2 _ (Array.mem_of_getElem? product)
  · exact sum_eq_zero fun j _ => by
      rw [matrix, dense_outside (column_rising valid j) (by omega), Int.zero_mul]

end Instrument

/-- A sum of integers is the same in any ring. -/
theorem sum_intCast {K : Type} [CommRing K] (n : Nat) (f : Nat → Int) :
    sum n (fun i => (f i : K)) = (sum n f : Int) := by
  induction n with
  | zero => exact Ring.intCast_zero.symm
  | succ n ih => rw [sum, sum, ih, Ring.intCast_add]

/-- **The certificate checker is sound.** Every claim that it accepts is true: a blind column or an
unseen combination never changes the data, and a response is on the stated side of the threshold. -/
theorem checker_is_sound {I : Instrument} {claim : Claim} (valid : I.wellFormed = true)
    (accepted : I.accepts claim = true) : I.Satisfies claim := by
  cases claim with
  | responds j => grind [Instrument.accepts, Instrument.Satisfies, Instrument.responds_iff valid j]
  | silent j => grind [Instrument.accepts, Instrument.Satisfies, Instrument.responds_iff valid j]
  | blind j =>
    simp only [Instrument.accepts, Bool.and_eq_true, decide_eq_true_eq] at accepted
    refine ⟨accepted.1, fun K _ scale => zero_column_is_blind _ fun i => ?_⟩
    have zeros (v : Sparse) (all : v.all (·.2 == 0) = true) : dense v i = 0 := by
      induction v <;> grind [dense]
    rw [Instrument.matrix, zeros _ accepted.2, Ring.intCast_zero, Semiring.mul_zero]
  | unseen v =>
    refine ⟨?_, fun K _ scale => null_vector_is_unseen _ fun i => ?_⟩
    · match v with
      | [] => simp [Instrument.accepts] at accepted
      | (j, weight) :: rest =>
        simp [Instrument.accepts, rising] at accepted
        have : dense rest j = 0 := dense_outside accepted.1.1.2 (by omega)
        exact ⟨j, accepted.1.1.1, by grind [dense]⟩
    · simp only [field, Semiring.mul_assoc, ← Ring.intCast_mul]
      rw [sum_scale, sum_intCast, Instrument.null_of_accepts valid accepted, Ring.intCast_zero,
        Semiring.mul_zero]

end PyVerify

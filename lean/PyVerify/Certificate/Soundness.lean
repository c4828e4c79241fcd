import PyVerify.Certificate.Checker

/-! # The checker is sound -/

namespace PyVerify
open Lean.Grind
attribute [local instance] Ring.intCast

/-- What holds of each item with its number holds of each item with some number. -/
theorem all_numbered {α : Type} {items : List α} {test : α × Nat → Bool}
    (all : items.zipIdx.all test = true) {item : α} (listed : item ∈ items) :
    ∃ number, test (item, number) = true :=
  have ⟨number, found⟩ := List.getElem?_of_mem listed
  ⟨number, List.all_eq_true.mp all _ (List.mem_zipIdx_iff_getElem?.mpr found)⟩

namespace Analysis
variable {A : Analysis} {view : View} {j : Nat} {w : Witness}

/-- A coefficient passes the tests that its witnesses say it does. -/
theorem of_passes {witnesses : List Witness}
    (shown : A.passes view (.of A.kept view.weight) j witnesses = true) : A.Passes view j := by
  intro test listed most allowed
  have ⟨_, passed⟩ := all_numbered shown listed
  simp only [Option.mem_def.mp allowed, Option.all_some] at passed
  exact Gram.atMost_of_proves passed

/-- It fails where its witness says so. -/
theorem of_fails (shown : A.fails (.of A.kept A.reference.weight) j w = true) :
    ¬ A.Passes A.reference j := fun passes => by
  simp only [fails, List.any_eq_true, Option.any_eq_true] at shown
  have ⟨test, listed, most, allowed, over⟩ := shown
  exact Gram.over_of_proves over (passes test listed most allowed)

/-- A combination that is found to be faint is. -/
theorem of_faint (shown : A.faint (.of A.kept A.reference.weight) w = true) : A.Faint w.state := by
  simp only [faint, Bool.and_eq_true, Bool.or_eq_true, List.any_eq_true, List.mem_range,
    decide_eq_true_eq] at shown
  have power : A.stepped.power (A.stepped.data w.state) ≤ _ := Gram.power_le shown.1
  generalize slack * _ = response at *
  refine shown.2.imp (fun ⟨k, inside, _⟩ => ⟨k, inside, by grind⟩) fun ⟨under, positive⟩ => ?_
  have unit : 0 < response / fineness := div_pos positive (by decide)
  refine Std.lt_of_le_of_lt power (Std.lt_of_lt_of_le under (sum_mono fun k _ => ?_))
  have := Rat.mul_le_mul_of_nonneg_right (Rat.floor_le
    ((A.floors.getD k {}).ridge * (w.state k / (A.kept.column k).step) ^ 2 / (response / fineness)))
    (Rat.le_of_lt unit)
  rwa [Rat.div_mul_cancel (by grind)] at this

end Analysis

namespace Checker
variable {S : Scene} {j : Nat}

/-- The checker knows which coefficients respond in every frame. -/
theorem responding_iff (valid : S.wellFormed = true) (inside : j < S.size) :
    (of S).responding.getD j false = true ↔ S.Responds j := by
  simp only [Scene.wellFormed, Bool.and_eq_true, List.all_eq_true] at valid
  rw [of, tabulate_get _ inside, List.all_eq_true]
  exact forall_congr' fun I => imp_congr_right fun listed => I.responds_iff (valid.1.2 I listed) j

/-- It knows which have a signal. -/
theorem signals_iff (valid : S.wellFormed = true) (inside : j < S.size) :
    (of S).signals.getD j false = true ↔ S.Signal j := by
  rw [Scene.Signal, ← responding_iff valid inside, ← S.clear_iff]
  simp only [of]
  rw [tabulate_get _ inside]
  simp only [Bool.and_eq_true, Bool.not_eq_true', and_assoc]

/-- A coefficient has the type that its witnesses show. -/
theorem of_hasType {witnesses : List Witness} {type : Provenance} (valid : S.wellFormed = true)
    (inside : j < S.size) (shown : (of S).hasType j witnesses type = true) : S.HasType j type := by
  have signal := signals_iff valid inside
  cases type <;> simp only [hasType, Bool.and_eq_true] at shown
  · grind [Scene.HasType]
  · exact ⟨signal.mp shown.1, Analysis.of_fails shown.2⟩
  · refine ⟨signal.mp shown.1.1, Analysis.of_passes shown.2, ?_⟩
    have some : (!S.analysis.losses.isEmpty) = true := shown.1.2
    simpa using some
  · refine ⟨signal.mp shown.1.1, Analysis.of_passes shown.1.2, fun view listed => ?_⟩
    have ⟨_, passed⟩ := all_numbered shown.2
      (List.mem_map_of_mem (f := fun view => (view, Gram.of S.analysis.kept view.weight)) listed)
    simp only [Bool.and_eq_true] at passed
    exact ⟨(S.clear_iff _ _).mp passed.1, Analysis.of_passes passed.2⟩

end Checker

/-- A witness whose sparse product is zero is a null vector of the integer matrix. -/
theorem Instrument.null_of_product {I : Instrument} {v : Sparse} (valid : I.wellFormed = true)
    (ordered : rising 0 I.columns.size v = true)
    (zero : (I.addProduct (.replicate I.sensors.size 0) v).all (· == 0) = true) (i : Nat) :
    sum I.columns.size (fun j => I.matrix i j * dense v j) = 0 := by
  by_cases inside : i < I.sensors.size
  · have product := addProduct_get ordered (.replicate I.sensors.size 0) i
    simp only [Array.getElem?_replicate, inside, if_true, Option.map_some] at product
    simpa using Array.all_eq_true_iff_forall_mem.mp zero _ (Array.mem_of_getElem? product)
  · exact sum_eq_zero fun j _ => by
      rw [matrix, dense_outside (column_rising valid j) (by omega), Int.zero_mul]

/-- **The certificate checker is sound.** Every claim that it accepts is true of the inputs as they
were given: a coefficient's type, its error bar, and the combinations that the data do not show. -/
theorem checker_is_sound {S : Scene} {claim : Claim} (valid : S.wellFormed = true)
    (accepted : (Checker.of S).accepts claim = true) : S.Satisfies claim := by
  have scene : (Checker.of S).scene = S := rfl
  cases claim <;> simp only [Checker.accepts, scene, Bool.and_eq_true, decide_eq_true_eq,
    Bool.not_eq_true'] at accepted
  case masked => exact accepted
  case responds => exact ⟨accepted.1, (Checker.signals_iff valid accepted.1).mp accepted.2⟩
  case silent =>
    exact ⟨accepted.1.1, accepted.1.2, by grind [Checker.responding_iff valid accepted.1.1]⟩
  case typed => exact ⟨accepted.1, Checker.of_hasType valid accepted.1 accepted.2⟩
  case error => exact ⟨Gram.over_of_proves accepted.1, Gram.atMost_of_proves accepted.2⟩
  case faint =>
    refine ⟨fun entry listed => ?_, Analysis.of_faint accepted.2⟩
    have some : (!(S.analysis.kept.column entry.1).entries.isEmpty) = true :=
      List.all_eq_true.mp accepted.1 entry listed
    simpa using some
  case blind j =>
    refine ⟨accepted.1.1, accepted.1.2, fun K _ scale => zero_column_is_blind _ fun i => ?_⟩
    have zeros (v : Sparse) (all : v.all (·.2 == 0) = true) : dense v i = 0 := by
      induction v <;> grind [dense]
    rw [Instrument.matrix, zeros _ accepted.2, Ring.intCast_zero, Semiring.mul_zero]
  case unseen v =>
    have ⟨⟨⟨ordered, first⟩, used⟩, zero⟩ := accepted
    refine ⟨?_, by simpa using used, fun K _ scale => null_vector_is_unseen _ fun i => ?_⟩
    · match v with
      | [] => simp at first
      | (j, weight) :: rest =>
        simp [rising] at ordered first
        have : dense rest j = 0 := dense_outside ordered.2 (by omega)
        exact ⟨j, ordered.1, by grind [dense]⟩
    · simp only [field, Semiring.mul_assoc, ← Ring.intCast_mul]
      rw [sum_scale, sum_intCast,
        Instrument.null_of_product (by grind [Scene.wellFormed]) ordered zero,
        Ring.intCast_zero, Semiring.mul_zero]

end PyVerify

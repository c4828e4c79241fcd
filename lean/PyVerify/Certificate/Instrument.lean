import PyVerify.Certificate.Sparse
import PyVerify.Observability.EarlyExit
import PyVerify.Observability.Measurement

/-! # An instrument in exact numbers

The response of the coefficient `j` is how far a step `δⱼ` moves the data, in units of the noise:

* linear: `rⱼ² = Σᵢ δⱼ² Aᵢⱼ² / σᵢ²`
* intensity: `rⱼ² = Σᵢ (4 δⱼ² Aᵢⱼ² max(yᵢ - 3σᵢ, 0) + δⱼ⁴ Aᵢⱼ⁴) / σᵢ²`
-/

namespace PyVerify

/-- One sensor. A lost sensor has no reading. -/
structure Sensor where
  noise : Rat
  reading : Option Rat

/-- One coefficient: its step, and its column of the integer operator. -/
structure Column where
  step : Rat
  entries : Sparse

/-- An instrument, whose operator is `scale` times a matrix of integers. -/
structure Instrument where
  kind : Kind := .linear
  threshold : Rat := 0
  scale : Rat := 0
  sensors : Array Sensor := #[]
  columns : Array Column := #[]

/-- A sensor's share of a squared response, where the step changes its field by `change`. -/
def Sensor.share (sensor : Sensor) (kind : Kind) (change : Rat) : Rat :=
  let square := change * change
  let variance := sensor.noise * sensor.noise
  match sensor.reading, kind with
  | none, _ => 0
  | some _, .linear => square / variance
  | some y, .intensity => square * (4 * max (y - 3 * sensor.noise) 0 + square) / variance

namespace Instrument
variable (I : Instrument)

/-- The column `j`. It is empty past the last one. -/
def column (j : Nat) : Column := I.columns.getD j ⟨0, []⟩

/-- The integer matrix. -/
def matrix (i j : Nat) : Int := dense (I.column j).entries i

/-- The term that the entry `(i, a)` of the column `j` adds to `rⱼ²`. -/
def term (j : Nat) (entry : Nat × Int) : Rat :=
  (I.sensors.getD entry.1 ⟨0, none⟩).share I.kind ((I.column j).step * I.scale * entry.2)

/-- `rⱼ²`, as the full sum over every sensor. -/
def squaredResponse (j : Nat) : Rat := sum I.sensors.size fun i => I.term j (i, I.matrix i j)

/-- The response of the coefficient `j` is at the threshold or over it. -/
def Responds (j : Nat) : Prop := I.threshold * I.threshold ≤ I.squaredResponse j

/-- Whether the threshold and the noise are positive, and each column lists sensors in order. -/
def wellFormed : Bool :=
  0 < I.threshold && I.sensors.all (0 < ·.noise) &&
    I.columns.all fun column => rising 0 I.sensors.size column.entries

variable {I}

/-- Every column of a well-formed instrument lists its sensors in order. -/
theorem column_rising (valid : I.wellFormed = true) (j : Nat) :
    rising 0 I.sensors.size (I.column j).entries = true := by
  simp only [wellFormed, Bool.and_eq_true, Array.all_eq_true] at valid
  unfold column Array.getD
  split
  · exact valid.2 j _
  · rfl

/-- No sensor lowers a response. -/
theorem term_nonneg (I : Instrument) (j : Nat) (entry : Nat × Int) : 0 ≤ I.term j entry := by
  unfold term Sensor.share
  generalize (I.column j).step * I.scale * entry.2 = change
  have square : 0 ≤ change * change := mul_self_nonneg change
  split
  · exact Rat.le_refl
  · exact div_nonneg square (mul_self_nonneg _)
  · exact div_nonneg (mul_nonneg square (by grind)) (mul_self_nonneg _)

/-- The sum over a column's listed entries is the sum over every sensor. -/
theorem squaredResponse_eq_total (valid : I.wellFormed = true) (j : Nat) :
    I.squaredResponse j = total (I.term j) (I.column j).entries := by
  have zero i : I.term j (i, 0) = 0 := by
    unfold term Sensor.share
    split <;> simp [Rat.div_def]
  have ordered := column_rising valid j
  unfold squaredResponse matrix
  generalize (I.column j).entries = entries, 0 = start at ordered ⊢
  induction entries generalizing start with
  | nil => exact sum_eq_zero fun i _ => zero i
  | cons entry rest ih =>
    rw [sum_dense_cons (fun i a => I.term j (i, a)) zero ordered,
      ih (entry.1 + 1) (by grind [rising])]
    rfl

end Instrument
end PyVerify

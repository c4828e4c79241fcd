import PyVerify.Certificate.Rounding
import PyVerify.Certificate.Sparse
import PyVerify.Observability.Measurement

/-! # An instrument in exact numbers

The response of the coefficient `j` is how far a step `δⱼ` moves the data, in units of the noise:

* linear: `rⱼ² = Σᵢ δⱼ² Aᵢⱼ² / σᵢ²`
* intensity: `rⱼ² = Σᵢ (4 δⱼ² Aᵢⱼ² max(yᵢ - 3σᵢ, 0) + δⱼ⁴ Aᵢⱼ⁴) / σᵢ²`
-/

namespace PyVerify
open Lean.Grind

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

/-- The intensity that a reading surely holds: what is left of it after three times the noise. -/
def Sensor.light (sensor : Sensor) : Rat := max (sensor.reading.getD 0 - 3 * sensor.noise) 0

/-- A sensor's share of a squared response, where the step changes its field by `change`. -/
def Sensor.share (sensor : Sensor) (kind : Kind) (change : Rat) : Rat :=
  let square := change * change
  let variance := sensor.noise * sensor.noise
  match sensor.reading, kind with
  | none, _ => 0
  | some _, .linear => square / variance
  | some _, .intensity => square * (4 * sensor.light + square) / variance

namespace Instrument
variable (I : Instrument)

/-- The column `j`. It is empty past the last one. -/
def column (j : Nat) : Column := I.columns.getD j ⟨0, []⟩

/-- The sensor `i`. It is lost past the last one. -/
def sensor (i : Nat) : Sensor := I.sensors.getD i ⟨0, none⟩

/-- The integer matrix. -/
def matrix (i j : Nat) : Int := dense (I.column j).entries i

/-- The term that the entry `(i, a)` of the column `j` adds to `rⱼ²`. -/
def term (j : Nat) (entry : Nat × Int) : Rat :=
  (I.sensor entry.1).share I.kind ((I.column j).step * I.scale * entry.2)

/-- `rⱼ²`, as the full sum over every sensor. -/
def squaredResponse (j : Nat) : Rat := sum I.sensors.size fun i => I.term j (i, I.matrix i j)

/-- The response of the coefficient `j` is at the threshold or over it. -/
def Responds (j : Nat) : Prop := I.threshold * I.threshold ≤ I.squaredResponse j

/-- Whether the coefficient `j` responds. -/
def responds (j : Nat) : Bool :=
  reaches (I.term j) (I.threshold * I.threshold) (I.column j).entries

attribute [local instance] Ring.intCast in
/-- The instrument's measurement of states in `K`, such as the reals, at any scale. -/
def measure {K : Type} [CommRing K] (scale : K) : (Nat → K) → (Nat → K) → Nat → K :=
  measurement I.kind I.columns.size fun i j => scale * I.matrix i j

/-- The operator. -/
def operator (i j : Nat) : Rat := I.scale * I.matrix i j

/-- The squared distance, in units of the noise, by which the sensors that report move when the
coefficient `j` of the state `x` changes by `change`. -/
def moved (x : Nat → Rat) (j : Nat) (change : Rat) : Rat :=
  let data x := measurement I.kind I.columns.size I.operator x fun _ => 0
  sum I.sensors.size fun i => if (I.sensor i).reading.isNone then 0 else
    (data (fun k => x k + change * identity j k) i - data x i) ^ 2 / (I.sensor i).noise ^ 2

/-- `target` plus the integer matrix times `v`. -/
def addProduct (target : Array Int) : Sparse → Array Int
  | [] => target
  | (j, weight) :: rest => addProduct (addScaled target weight (I.column j).entries) rest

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
  · exact div_nonneg (mul_nonneg square (by grind [Sensor.light])) (mul_self_nonneg _)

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

/-- The verdict on a response, from rounded sums first, is that of the exact full sum. -/
theorem responds_iff (valid : I.wellFormed = true) (j : Nat) :
    I.responds j = true ↔ I.Responds j := by
  rw [Responds, squaredResponse_eq_total valid, responds, reaches_iff (I.term_nonneg j)]

/-- The sparse product is the dense one. -/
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

end Instrument

/-- **A response is what a step does to the data.** A step of either sign moves the data by r² or
more, on average and in units of the noise, if no sensor is credited with more light than it has. -/
theorem response_is_what_a_step_does (I : Instrument) {j : Nat} (inside : j < I.columns.size)
    (x : Nat → Rat) (lit : I.kind = .intensity → ∀ i < I.sensors.size,
      (I.sensor i).light ≤ field I.columns.size I.operator x i ^ 2) :
    I.squaredResponse j
      ≤ (I.moved x j (I.column j).step + I.moved x j (-(I.column j).step)) / 2 := by
  have stepped change i : field I.columns.size I.operator (fun k => x k + change * identity j k) i
      = 1 * field I.columns.size I.operator x i + change * I.operator i j := by
    rw [← sum_identity inside (fun _ _ => rfl) (I.operator i)]
    exact sum_linear _ _ (by grind)
  rw [show ∀ a b : Rat, (a + b) / 2 = 1 / 2 * a + 1 / 2 * b by grind, Instrument.moved,
    Instrument.moved, ← sum_linear _ _ fun _ _ => rfl]
  refine sum_mono fun i within => ?_
  have square := mul_self_nonneg (I.sensor i).noise
  have gain := div_nonneg (mul_self_nonneg ((I.column j).step * I.operator i j)) square
  simp only [measurement, stepped, Instrument.term, Sensor.share, Rat.mul_assoc _ I.scale]
  rw [← Instrument.operator, show (I.sensor i).noise ^ 2 = _ * _ from Semiring.pow_two _]
  generalize I.operator i j = a, (I.column j).step = δ at *
  simp only [Rat.div_def] at gain ⊢
  generalize ((I.sensor i).noise * (I.sensor i).noise)⁻¹ = precision at *
  cases (I.sensor i).reading with
  | none => grind
  | some _ =>
    cases kind : I.kind with
    | linear =>
      simp only [Kind.detect, Option.isNone_some, Bool.false_eq_true, if_false]
      grind
    | intensity =>
      have := mul_le_mul_left gain (lit kind i within)
      simp only [Kind.detect, Option.isNone_some, Bool.false_eq_true, if_false]
      grind

end PyVerify

import PyVerify.Observability.Provenance

/-! # Linear and intensity measurements

An instrument with the operator `A` reports `A x` or `(A x)²`, plus noise.
-/

namespace PyVerify
open Lean.Grind

/-- What a sensor reports of the field that reaches it. -/
inductive Kind where
  | linear
  | intensity

variable {K : Type} [CommRing K] {size j : Nat} {A : Nat → Nat → K}

/-- The field itself, or its square. -/
def Kind.detect : Kind → K → K
  | .linear, field => field
  | .intensity, field => field * field

/-- `(A x)ᵢ`, for a state with `size` coefficients. -/
def field (size : Nat) (A : Nat → Nat → K) (x : Nat → K) (i : Nat) : K :=
  sum size fun j => A i j * x j

/-- The data of every sensor. -/
def measurement (kind : Kind) (size : Nat) (A : Nat → Nat → K) (x noise : Nat → K) : Nat → K :=
  fun i => kind.detect (field size A x i) + noise i

/-- **A zero column is blind.** A coefficient whose column of the operator is zero never changes
the data, for linear and for intensity measurements. -/
theorem zero_column_is_blind (kind : Kind) (zero : ∀ i, A i j = 0) :
    BlindTo (measurement kind size A) j := by
  intro x t noise
  funext i
  have : field size A (replace x j t) i = field size A x i := sum_congr (by grind [replace])
  simp only [measurement, this]

/-- A combination v with A v = 0 never changes the data, for linear and for intensity
measurements, even where every column is healthy. -/
theorem null_vector_is_unseen (kind : Kind) {v : Nat → K} (null : ∀ i, field size A v i = 0) :
    BlindAlong (measurement kind size A) v := by
  intro x t noise
  funext i
  have : field size A (fun j => x j + t * v j) i = 1 * field size A x i + t * field size A v i :=
    sum_linear _ _ (by grind)
  grind [measurement]

/-- **Intensities hide the sign.** A state and its negative give the same intensities, so no
estimator can tell them apart. -/
theorem intensity_hides_sign (A : Nat → Nat → K) (x noise : Nat → K) :
    measurement .intensity size A (fun j => -x j) noise
      = measurement .intensity size A x noise := by
  funext i
  have : field size A (fun j => -x j) i = -1 * field size A x i := by
    rw [field, field, ← sum_scale]
    exact sum_congr (by grind)
  grind [measurement, Kind.detect]

/-- Measured does not mean accurate. One sensor reads a coefficient directly and without noise, and
an estimator that follows it is still wrong by any amount that you name. -/
theorem measured_is_not_accurate (error : K) :
    ∃ (A : Nat → Nat → K) (estimator : (Nat → K) → K),
      Determines (measurement .linear 1 A) 0 ∧
      ∀ x, estimator (measurement .linear 1 A x fun _ => 0) = x 0 + error := by
  refine ⟨fun _ _ => 1, fun data => data 0 + error, fun x y noise same => ?_, fun x => ?_⟩
  · have := congrFun same 0
    simp only [measurement, Kind.detect, field, sum] at this
    grind
  · simp only [measurement, Kind.detect, field, sum]
    grind

end PyVerify

import PyVerify.Certificate.Instrument

/-! # The certificate checker

Claims about an instrument, what they mean, and the program that accepts or rejects them.
-/

namespace PyVerify
open Lean.Grind
attribute [local instance] Ring.intCast

/-- A claim about an instrument. -/
inductive Claim where
  /-- The coefficient `j` never changes the data. -/
  | blind (j : Nat)
  /-- This combination of coefficients is not zero, and never changes the data. -/
  | unseen (witness : Sparse)
  /-- The response of the coefficient `j` is at the threshold or over it. -/
  | responds (j : Nat)
  /-- The response of the coefficient `j` is under the threshold. -/
  | silent (j : Nat)

namespace Instrument
variable (I : Instrument)

/-- The instrument's measurement of states in `K`, such as the reals, at any scale. -/
def measure {K : Type} [CommRing K] (scale : K) : (Nat → K) → (Nat → K) → Nat → K :=
  measurement I.kind I.columns.size fun i j => scale * I.matrix i j

/-- What a claim means. -/
def Satisfies : Claim → Prop
  | .blind j => j < I.columns.size ∧ ∀ (K : Type) [CommRing K] (scale : K),
      BlindTo (I.measure scale) j
  | .unseen v => (∃ j < I.columns.size, dense v j ≠ 0) ∧ ∀ (K : Type) [CommRing K] (scale : K),
      BlindAlong (I.measure scale) fun j => dense v j
  | .responds j => j < I.columns.size ∧ I.Responds j
  | .silent j => j < I.columns.size ∧ ¬ I.Responds j

/-- `target` plus the integer matrix times `v`. -/
def addProduct (target : Array Int) : Sparse → Array Int
  | [] => target
  | (j, weight) :: rest => addProduct (addScaled target weight (I.column j).entries) rest

/-- The largest multiple of `unit` that is at most `x`. -/
def roundDown (unit x : Rat) : Rat := (x / unit).floor * unit

/-- Whether the coefficient `j` responds.

The exact sum's denominator grows with every sensor that has a noise of its own. So the terms are
first rounded up, then down, and only a column that both leave open is summed exactly. -/
def responds (j : Nat) : Bool :=
  let target := I.threshold * I.threshold
  let unit := target / 18446744073709551616
  let reaches term := earlyExit term (fun _ => none) target 0 (I.column j).entries
  reaches (fun entry => roundDown unit (I.term j entry) + unit) &&
    (reaches (fun entry => roundDown unit (I.term j entry)) || reaches (I.term j))

/-- Whether to accept a claim about a well-formed instrument. -/
def accepts : Claim → Bool
  | .blind j => j < I.columns.size && (I.column j).entries.all (·.2 == 0)
  | .unseen v => rising 0 I.columns.size v && v.head?.any (·.2 != 0) &&
      (I.addProduct (.replicate I.sensors.size 0) v).all (· == 0)
  | .responds j => j < I.columns.size && I.responds j
  | .silent j => j < I.columns.size && !I.responds j

end Instrument
end PyVerify

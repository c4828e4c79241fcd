import PyVerify.Observability.EarlyExit

/-! # Exact verdicts from rounded sums

The denominator of an exact sum grows with every sensor that has a noise of its own. So terms are
rounded up, then down, and only a sum that both leave open is taken exactly.
-/

namespace PyVerify

/-- `2⁶⁴`. A rounding moves a number by less than one such part of it. -/
def fineness : Rat := 18446744073709551616

/-- The largest multiple of `unit` that is at most `x`. -/
def roundDown (unit x : Rat) : Rat := (x / unit).floor * unit

/-- Whether the sum of these non-negative terms reaches the target. -/
def reaches {α : Type} (term : α → Rat) (target : Rat) (items : List α) : Bool :=
  let unit := target / fineness
  let passes term := earlyExit term (fun _ => none) target 0 items
  target ≤ 0 || passes (fun item => roundDown unit (term item) + unit) &&
    (passes (fun item => roundDown unit (term item)) || passes term)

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

/-- The verdict from rounded sums is that of the exact sum. -/
theorem reaches_iff {α : Type} {term : α → Rat} (nonneg : ∀ item, 0 ≤ term item) (target : Rat)
    (items : List α) : reaches term target items = true ↔ target ≤ total term items := by
  by_cases positive : target ≤ 0
  · grind [reaches, total_nonneg nonneg items]
  have small : 0 < target / fineness := div_pos (by grind) (by decide)
  rw [reaches]
  generalize target / fineness = unit at *
  have bounds item := roundDown_bounds small (nonneg item)
  have passes term (nonneg : ∀ item, 0 ≤ term item) :=
    early_exit_agrees_with_full_sum (term := term) (bound := fun _ => none) nonneg
      (.refl items) nofun target 0
  simp only [Bool.or_eq_true, Bool.and_eq_true]
  rw [passes _ fun item => (bounds item).1, passes _ nonneg,
    passes _ fun item => by grind [bounds item]]
  have := total_mono (items := items) fun item _ => (bounds item).2.1
  have := total_mono (items := items) fun item _ => (bounds item).2.2
  grind

/-- Whether the sum of the first `size` terms is under the target. -/
def staysUnder (term : Nat → Rat) (target : Rat) (size : Nat) : Bool :=
  !reaches (fun k => max (term k) 0) target (List.range size)

/-- A sum that is found to stay under its target does. -/
theorem sum_lt_of_staysUnder {term : Nat → Rat} {target : Rat} {size : Nat}
    (under : staysUnder term target size = true) : sum size term < target := by
  have verdict := reaches_iff (term := fun k => max (term k) 0) (by grind) target (List.range size)
  have := sum_mono (n := size) (f := term) (g := fun k => max (term k) 0) (by grind)
  rw [total_range] at verdict
  grind [staysUnder]

/-- An exponent `e` with `2^e < x < 2^(e + 2)`, for a positive `x`. -/
def magnitude (x : Rat) : Int := (x.num.natAbs.log2 : Int) - x.den.log2 - 1

/-- Non-negative numbers as whole multiples of one unit, each to 64 bits or more. -/
structure Rounded where
  unit : Rat
  whole : Array Int

/-- The numbers, rounded down. -/
def Rounded.of (numbers : Array Rat) : Rounded :=
  let least := ((numbers.toList.filter (0 < ·)).map magnitude).min?.getD 0
  let unit := (2 : Rat) ^ least / fineness
  ⟨unit, numbers.map fun x => (x / unit).floor⟩

/-- `Σ wᵢ aᵢ²` over the pairs `(i, aᵢ)`, for the rounded numbers `w`. -/
def Rounded.squares (w : Rounded) (entries : List (Nat × Int)) : Rat :=
  w.unit * (entries.foldl (fun reached (i, a) => reached + w.whole.getD i 0 * a * a) 0 : Int)

/-- The square root, rounded down to 64 binary places. -/
def squareRoot (x : Rat) : Rat := ((x * fineness * fineness).floor.toNat.sqrt : Nat) / fineness

end PyVerify

/-! # Ordered fields

Every theorem holds over any ordered field: the reals, where the physics lives, and the
rationals, where the models are computed.
-/

namespace PyVerify
open Lean.Grind Std

/-- A field with a linear order that respects its arithmetic. -/
class OrderedField (K : Type) extends Field K, LE K, LT K, LawfulOrderLT K, IsLinearOrder K,
    OrderedRing K

instance : OrderedField Rat where

variable {K : Type} [OrderedField K] {a b c : K}

/-- A product of non-negative numbers is non-negative. -/
theorem mul_nonneg (ha : 0 ≤ a) (hb : 0 ≤ b) : 0 ≤ a * b :=
  OrderedRing.mul_nonneg ha hb

/-- A square is non-negative. -/
theorem mul_self_nonneg (a : K) : 0 ≤ a * a := by
  have := OrderedRing.sq_nonneg (a := a)
  grind

/-- A quotient of non-negative numbers is non-negative. -/
theorem div_nonneg (ha : 0 ≤ a) (hb : 0 ≤ b) : 0 ≤ a / b := by
  rw [Field.div_eq_mul_inv]
  exact mul_nonneg ha (Field.IsOrdered.inv_nonneg_iff.mpr hb)

/-- A quotient of positive numbers is positive. -/
theorem div_pos (ha : 0 < a) (hb : 0 < b) : 0 < a / b := by
  rw [Field.div_eq_mul_inv]
  exact OrderedRing.mul_pos ha (Field.IsOrdered.inv_pos_iff.mpr hb)

/-- Multiplying by a non-negative number keeps an inequality. -/
theorem mul_le_mul_left (hc : 0 ≤ c) (h : a ≤ b) : c * a ≤ c * b :=
  OrderedRing.mul_le_mul_of_nonneg_left h hc

/-- A positive factor cancels from an inequality. -/
theorem le_of_mul_le_mul_left (hc : 0 < c) (h : c * a ≤ c * b) : a ≤ b :=
  (Field.IsOrdered.mul_le_mul_iff_of_pos_left hc).mp h

/-- A share of a non-negative whole is at most 1. -/
theorem div_le_one (ha : 0 ≤ a) (le : a ≤ b) : a / b ≤ 1 := by
  by_cases empty : b = 0
  · rw [show a / b = 0 by grind]; grind
  · refine le_of_mul_le_mul_left (c := b) (by grind) ?_
    rw [show b * (a / b) = a by grind]
    grind

/-- A quadratic form a x² + 2 b x y + c y² that is never negative has b² ≤ a c. -/
theorem discriminant_le (nonneg : ∀ x y : K, 0 ≤ x * x * a + 2 * x * y * b + y * y * c) :
    b ^ 2 ≤ a * c := by
  have ha : 0 ≤ a := by have := nonneg 1 0; grind
  by_cases flat : a = 0
  · by_cases hb : b = 0
    · subst flat hb; grind
    · have := nonneg (-(c + 1) / (2 * b)) 1
      rw [show _ + _ + _ = (-1 : K) by grind] at this
      grind
  · have := nonneg b (-a)
    exact le_of_mul_le_mul_left (c := a) (by grind) (by grind)

end PyVerify

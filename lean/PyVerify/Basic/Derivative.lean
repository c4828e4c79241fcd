import PyVerify.Basic.Order

/-! # Derivatives at zero

Limits by ε and δ make sense in any ordered field. Squares stand in for absolute values.
-/

namespace PyVerify
variable {K : Type} [OrderedField K] {g h : K → K} {c d e : K}

/-- The non-negative function `g` tends to zero as its argument does. -/
def Vanishes (g : K → K) : Prop :=
  ∀ ε, 0 < ε → ∃ δ, 0 < δ ∧ ∀ A, A ≠ 0 → -δ < A → A < δ → g A ≤ ε

/-- `g` has the derivative `d` at zero. -/
def HasDerivative (g : K → K) (d : K) : Prop :=
  Vanishes fun A => ((g A - g 0) / A - d) ^ 2

/-- The derivative of `g` at zero, where it has one. -/
noncomputable def derivative (g : K → K) : K :=
  @Classical.epsilon K ⟨0⟩ (HasDerivative g)

/-- What stays under a multiple of a vanishing function vanishes too. -/
theorem Vanishes.of_le (small : Vanishes h) (nonneg : 0 ≤ c) (le : ∀ A, A ≠ 0 → g A ≤ c * h A) :
    Vanishes g := by
  intro ε positive
  have share : 0 < ε / (c + 1) := div_pos positive (by grind)
  have ⟨δ, wide, near⟩ := small _ share
  refine ⟨δ, wide, fun A nonzero above below => ?_⟩
  have := mul_le_mul_left nonneg (near A nonzero above below)
  have : c * (ε / (c + 1)) + ε / (c + 1) = ε := by
    have : c + 1 ≠ 0 := by grind
    grind
  generalize ε / (c + 1) = part at *
  grind [le A nonzero]

/-- A function has at most one derivative. -/
theorem HasDerivative.unique (first : HasDerivative g d) (second : HasDerivative g e) : d = e := by
  false_or_by_contra
  have apart : 0 < (d - e) * (d - e) := by
    have : (d - e) * (d - e) ≠ 0 := by grind
    grind [mul_self_nonneg (d - e)]
  have ⟨δ, _, near⟩ := first ((d - e) * (d - e) / 8) (by grind)
  have ⟨δ', _, near'⟩ := second ((d - e) * (d - e) / 8) (by grind)
  have ⟨A, _⟩ : ∃ A : K, 0 < A ∧ A < δ ∧ A < δ' := by
    by_cases δ ≤ δ'
    · exact ⟨δ / 2, by grind⟩
    · exact ⟨δ' / 2, by grind⟩
  have one := near A (by grind) (by grind) (by grind)
  have other := near' A (by grind) (by grind) (by grind)
  dsimp only at one other
  generalize (g A - g 0) / A = x at one other
  have := mul_self_nonneg (2 * x - d - e)
  grind

/-- A function that has a derivative has that one. -/
theorem HasDerivative.eq (known : HasDerivative g d) : derivative g = d :=
  HasDerivative.unique (Classical.epsilon_spec ⟨d, known⟩) known

end PyVerify

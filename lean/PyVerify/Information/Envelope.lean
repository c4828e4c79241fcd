import PyVerify.Basic.Expectation

/-! # What a weight map can attain

In a mixture, the matched filter has the variance `σ²_MF c(z)` given the latent `z`. Rescaling it
by `b(z)`, with `E[b] = 1`, gains on faint sources and loses on bright ones. The envelope is the
least variance that any `b` gives at the amplitude `A`.
-/

namespace PyVerify
variable {Z K : Type} [OrderedField K] (E : Expectation Z K) {b c w : Z → K}

/-- For positive w and E[b] = 1, E[b² w] E[1/w] ≥ 1. -/
theorem one_le_weighted_mul_mean_inv (positive : ∀ z, 0 < w z) (hb : E.L1 b) (unit : E.mean b = 1)
    (hw : E.L1 fun z => b z * b z * w z) (hi : E.L1 fun z => (w z)⁻¹) :
    1 ≤ E.mean (fun z => b z * b z * w z) * E.mean fun z => (w z)⁻¹ := by
  suffices (1 : K) ^ 2 ≤ E.mean (fun z => b z * b z * w z) * E.mean fun z => (w z)⁻¹ by grind
  refine discriminant_le fun x y => ?_
  have ⟨l1, mean⟩ := E.combine
    (h := fun z => (x * b z * w z + y) * (x * b z * w z + y) / w z) 1 (2 * x * y)
    (E.l1_linear (x * x) (y * y) hw hi) hb fun z => by
      have : w z ≠ 0 := by grind [positive z]
      grind
  have := E.mean_nonneg l1 fun z => div_nonneg (mul_self_nonneg _) (by grind [positive z])
  rw [mean, E.mean_linear _ _ hw hi, unit] at this
  grind

/-- **Weighting never loses on faint sources.** E[c] E[1/c] ≥ 1 for any positive c. -/
theorem one_le_mean_mul_mean_inv (positive : ∀ z, 0 < c z) (hc : E.L1 c)
    (hi : E.L1 fun z => (c z)⁻¹) : 1 ≤ E.mean c * E.mean fun z => (c z)⁻¹ := by
  have := one_le_weighted_mul_mean_inv E (b := fun _ => 1) positive
    (E.l1_of_l2 (E.l2_const 1)) (E.mean_const 1)
  simp only [Lean.Grind.Semiring.one_mul] at this
  exact this hc hi

/-- The variance of the filter rescaled by `b`: `E[b² v] + A² Var(b)`, with `v = σ²_MF c`. -/
def rescaledVariance (v : Z → K) (A : K) (b : Z → K) : K :=
  E.mean (fun z => b z * b z * v z) + A * A * E.variance b

/-- `1 / E[1/(v + A²)] - A²`. -/
def envelope (v : Z → K) (A : K) : K := (E.mean fun z => (v z + A * A)⁻¹)⁻¹ - A * A

/-- A rescaling that is unbiased on average, and has a finite variance. -/
structure Rescaling (v b : Z → K) : Prop where
  unit : E.mean b = 1
  l2 : E.L2 b
  l1 : E.L1 fun z => b z * b z * v z

variable {v : Z → K} {A : K}

/-- The variance of a rescaled filter is E[b² (v + A²)] − A². -/
theorem rescaledVariance_eq (A : K) (valid : Rescaling E v b) :
    (E.L1 fun z => b z * b z * (v z + A * A)) ∧
      rescaledVariance E v A b = E.mean (fun z => b z * b z * (v z + A * A)) - A * A := by
  have ⟨l1, mean⟩ := E.combine (h := fun z => b z * b z * (v z + A * A)) 1 (A * A) valid.l1
    (E.l1_mul valid.l2 valid.l2) (by grind)
  rw [rescaledVariance, E.variance_eq valid.l2, valid.unit, mean, Expectation.inner]
  exact ⟨l1, by grind⟩

/-- **The attainability envelope.** At the amplitude A, no rescaling of the matched filter with
mean 1 has a variance below 1/E[1/(σ²_MF c + A²)] − A². -/
theorem envelope_le_variance (positive : ∀ z, 0 < v z) (hi : E.L1 fun z => (v z + A * A)⁻¹)
    (valid : Rescaling E v b) : envelope E v A ≤ rescaledVariance E v A b := by
  have total z : 0 < v z + A * A := by grind [positive z, mul_self_nonneg A]
  have ⟨l1, variance⟩ := rescaledVariance_eq E A valid
  have bound := one_le_weighted_mul_mean_inv E total (E.l1_of_l2 valid.l2) valid.unit l1 hi
  have nonneg := E.mean_nonneg hi fun z =>
    Lean.Grind.Field.IsOrdered.inv_nonneg_iff.mpr (by grind [total z])
  rw [variance, envelope]
  generalize (E.mean fun z => (v z + A * A)⁻¹) = H at *
  generalize (E.mean fun z => b z * b z * (v z + A * A)) = V at *
  have nonzero : H ≠ 0 := by rintro rfl; grind
  have : H⁻¹ ≤ V := le_of_mul_le_mul_left (c := H) (by grind) (by grind)
  grind

/-- The rescaling in proportion to `1/(v + A²)`. -/
def bestRescaling (v : Z → K) (A : K) : Z → K :=
  fun z => (E.mean fun z => (v z + A * A)⁻¹)⁻¹ * (v z + A * A)⁻¹

/-- Weights in proportion to 1/(σ²_MF c + A²) attain the envelope. -/
theorem envelope_attained (positive : ∀ z, 0 < v z)
    (valid : Rescaling E v (bestRescaling E v A)) :
    rescaledVariance E v A (bestRescaling E v A) = envelope E v A := by
  rw [(rescaledVariance_eq E A valid).2, envelope,
    E.mean_scale (E.mean fun z => (v z + A * A)⁻¹)⁻¹ (E.l1_of_l2 valid.l2), valid.unit]
  · grind
  · intro z
    have : v z + A * A ≠ 0 := by grind [positive z, mul_self_nonneg A]
    grind [bestRescaling]

end PyVerify

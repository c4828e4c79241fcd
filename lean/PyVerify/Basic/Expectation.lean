import PyVerify.Basic.Sum

/-! # Positive expectations

An expectation is a linear functional that maps 1 to 1 and non-negative functions to non-negative
numbers. It need only be so on the functions that it calls integrable, so integration against any
probability measure is an example, heavy tails included.
-/

namespace PyVerify

/-- A positive, normalised, linear functional on the integrable functions of an outcome in `Ω`. -/
structure Expectation (Ω K : Type) [OrderedField K] where
  /-- `E[f]`. Nothing is assumed of it where `f` is not integrable. -/
  mean : (Ω → K) → K
  /-- The integrable functions. -/
  L1 : (Ω → K) → Prop
  /-- The functions whose square is integrable. -/
  L2 : (Ω → K) → Prop
  l2_const (a : K) : L2 fun _ => a
  l2_linear {f g} (a b : K) : L2 f → L2 g → L2 fun ω => a * f ω + b * g ω
  l1_linear {f g} (a b : K) : L1 f → L1 g → L1 fun ω => a * f ω + b * g ω
  l1_mul {f g} : L2 f → L2 g → L1 fun ω => f ω * g ω
  mean_const (a : K) : mean (fun _ => a) = a
  mean_linear {f g} (a b : K) : L1 f → L1 g →
    mean (fun ω => a * f ω + b * g ω) = a * mean f + b * mean g
  mean_nonneg {f} : L1 f → (∀ ω, 0 ≤ f ω) → 0 ≤ mean f

namespace Expectation
variable {Ω K : Type} [OrderedField K] (E : Expectation Ω K) {f g h : Ω → K}

/-- `E[f g]`. -/
def inner (f g : Ω → K) : K := E.mean fun ω => f ω * g ω

/-- `f - E[f]`. -/
def centred (f : Ω → K) : Ω → K := fun ω => f ω - E.mean f

/-- `E[(f - E[f])²]`. -/
def variance (f : Ω → K) : K := E.inner (E.centred f) (E.centred f)

/-- Functions that agree everywhere have the same mean. -/
theorem mean_congr (same : ∀ ω, f ω = g ω) : E.mean f = E.mean g :=
  congrArg E.mean (funext same)

/-- A square-integrable function is integrable. -/
theorem l1_of_l2 (hf : E.L2 f) : E.L1 f := by
  simpa only [Lean.Grind.Semiring.mul_one] using E.l1_mul hf (E.l2_const 1)

/-- A linear combination of integrable functions is integrable, and its mean is linear. -/
theorem combine (a b : K) (hf : E.L1 f) (hg : E.L1 g) (split : ∀ ω, h ω = a * f ω + b * g ω) :
    E.L1 h ∧ E.mean h = a * E.mean f + b * E.mean g :=
  funext split ▸ ⟨E.l1_linear a b hf hg, E.mean_linear a b hf hg⟩

/-- A constant factor moves out of a mean. -/
theorem mean_scale (a : K) (hf : E.L1 f) (scaled : ∀ ω, g ω = a * f ω) :
    E.mean g = a * E.mean f := by
  have := (E.combine (h := g) a 0 hf hf (by grind)).2
  grind

/-- A larger function has a larger mean. -/
theorem mean_mono (hf : E.L1 f) (hg : E.L1 g) (le : ∀ ω, f ω ≤ g ω) : E.mean f ≤ E.mean g := by
  have := E.mean_nonneg (E.l1_linear 1 (-1) hg hf) (by grind)
  rw [E.mean_linear _ _ hg hf] at this
  grind

/-- A bound on a function bounds its mean. -/
theorem mean_le {most : K} (hf : E.L1 f) (le : ∀ ω, f ω ≤ most) : E.mean f ≤ most :=
  E.mean_const most ▸ E.mean_mono hf (E.l1_of_l2 (E.l2_const most)) le

/-- E[f g] is symmetric. -/
theorem inner_comm (f g : Ω → K) : E.inner f g = E.inner g f :=
  E.mean_congr (by grind)

/-- E[f g] is linear in f. -/
theorem inner_linear (a b : K) (hf : E.L2 f) (hg : E.L2 g) (hh : E.L2 h) :
    E.inner (fun ω => a * f ω + b * g ω) h = a * E.inner f h + b * E.inner g h :=
  (E.combine a b (E.l1_mul hf hh) (E.l1_mul hg hh) (by grind)).2

/-- E[(a f + b g)²] expands like a square. -/
theorem inner_expand (a b : K) (hf : E.L2 f) (hg : E.L2 g) :
    E.inner (fun ω => a * f ω + b * g ω) (fun ω => a * f ω + b * g ω)
      = a * a * E.inner f f + 2 * a * b * E.inner f g + b * b * E.inner g g := by
  rw [E.inner_linear a b hf hg (E.l2_linear a b hf hg), E.inner_comm f, E.inner_comm g,
    E.inner_linear a b hf hg hf, E.inner_linear a b hf hg hg, E.inner_comm g f]
  grind

/-- E[f²] is non-negative. -/
theorem inner_self_nonneg (hf : E.L2 f) : 0 ≤ E.inner f f :=
  E.mean_nonneg (E.l1_mul hf hf) fun _ => mul_self_nonneg _

/-- The expansion of E[(a f + b g)²] is non-negative. -/
theorem quadratic_nonneg (a b : K) (hf : E.L2 f) (hg : E.L2 g) :
    0 ≤ a * a * E.inner f f + 2 * a * b * E.inner f g + b * b * E.inner g g :=
  E.inner_expand a b hf hg ▸ E.inner_self_nonneg (E.l2_linear a b hf hg)

/-- Removing the mean is a linear combination with a constant. -/
theorem centred_eq (f : Ω → K) : E.centred f = fun ω => 1 * f ω + -E.mean f * 1 := by
  funext ω
  grind [centred]

/-- Removing the mean keeps a function square-integrable. -/
theorem l2_centred (hf : E.L2 f) : E.L2 (E.centred f) :=
  E.centred_eq f ▸ E.l2_linear _ _ hf (E.l2_const 1)

/-- E[(f − E[f]) g] = E[f g] − E[f] E[g]. -/
theorem inner_centred (hf : E.L2 f) (hg : E.L2 g) :
    E.inner (E.centred f) g = E.inner f g - E.mean f * E.mean g := by
  have : E.inner (fun _ => 1) g = E.mean g := E.mean_congr (by grind)
  rw [centred_eq, E.inner_linear _ _ hf (E.l2_const 1) hg]
  grind

/-- The variance is E[f²] − E[f]². -/
theorem variance_eq (hf : E.L2 f) : E.variance f = E.inner f f - E.mean f * E.mean f := by
  have : E.mean (E.centred f) = 0 := by
    rw [centred_eq, E.mean_linear _ _ (E.l1_of_l2 hf) (E.l1_of_l2 (E.l2_const 1)), E.mean_const]
    grind
  rw [variance, E.inner_centred hf (E.l2_centred hf), this, E.inner_comm, E.inner_centred hf hf]
  grind

/-- A variance is non-negative. -/
theorem variance_nonneg (hf : E.L2 f) : 0 ≤ E.variance f :=
  E.inner_self_nonneg (E.l2_centred hf)

/-- Jensen's inequality for the square: E[f]² ≤ E[f²]. -/
theorem jensen (hf : E.L2 f) : E.mean f * E.mean f ≤ E.inner f f := by
  have := E.variance_nonneg hf
  grind [E.variance_eq hf]

/-- The expectation over `size` outcomes, of which `point i` has the chance `probability i`. -/
def finite (size : Nat) (point : Nat → Ω) (probability : Nat → K)
    (nonneg : ∀ i < size, 0 ≤ probability i) (unit : sum size probability = 1) :
    Expectation Ω K where
  mean f := sum size fun i => probability i * f (point i)
  L1 _ := True
  L2 _ := True
  l2_const _ := trivial
  l2_linear _ _ _ _ := trivial
  l1_linear _ _ _ _ := trivial
  l1_mul _ _ := trivial
  mean_const a := by
    rw [sum_congr (g := fun i => a * probability i) (by grind), sum_scale, unit]
    grind
  mean_linear a b _ _ := sum_linear a b (by grind)
  mean_nonneg _ positive := sum_nonneg fun i inside => mul_nonneg (nonneg i inside) (positive _)

end Expectation

/-- **Cauchy–Schwarz.** E[f g]² ≤ E[f²] E[g²], for any positive expectation. -/
theorem cauchy_schwarz {Ω K : Type} [OrderedField K] (E : Expectation Ω K) {f g : Ω → K}
    (hf : E.L2 f) (hg : E.L2 g) : E.inner f g ^ 2 ≤ E.inner f f * E.inner g g :=
  discriminant_le fun a b => E.quadratic_nonneg a b hf hg

end PyVerify

import PyVerify.Observability.Measurement

/-! # What is left unknown of a coefficient

Sensors with the weights `sᵢ` give the information matrix `F = Aᵀ diag(s) A`, and a prior gives a
diagonal ridge `D`. The variance of the coefficient `j` is the diagonal entry `Cⱼⱼ` of
`C = (F + D)⁻¹`. It is defined here with no inverse, as the least `c` with `xⱼ² ≤ c xᵀ(F + D)x` for
every state `x`. Any state then bounds it from below, and any linear estimator from above.
-/

namespace PyVerify
variable {K : Type} [OrderedField K]

/-- An operator, with a weight for each sensor and a ridge for each coefficient. -/
structure Inversion (K : Type) where
  sensors : Nat
  size : Nat
  operator : Nat → Nat → K
  weight : Nat → K
  ridge : Nat → K

namespace Inversion
variable (P : Inversion K) {j : Nat} {c : K}

/-- No weight is negative, and every ridge is positive. -/
def Proper : Prop := (∀ i < P.sensors, 0 ≤ P.weight i) ∧ ∀ k < P.size, 0 < P.ridge k

/-- `(A x)ᵢ`. -/
def data (x : Nat → K) (i : Nat) : K := field P.size P.operator x i

/-- `(Aᵀ diag(s) w)ₖ`: how the estimator that reads the sensors with `s w` responds to `xₖ`. -/
def pull (w : Nat → K) (k : Nat) : K := sum P.sensors fun i => P.weight i * w i * P.operator i k

/-- `Σ sᵢ wᵢ²`. For `w = A x` it is `xᵀFx`, the squared response to the state `x`. -/
def power (w : Nat → K) : K := sum P.sensors fun i => P.weight i * (w i * w i)

/-- `xᵀ(F + D)x`. -/
def cost (x : Nat → K) : K := P.power (P.data x) + sum P.size fun k => P.ridge k * (x k * x k)

/-- `Cⱼⱼ ≤ c`. -/
def VarianceAtMost (j : Nat) (c : K) : Prop := ∀ x, x j * x j ≤ c * P.cost x

/-- The mean square error of that estimator for `xⱼ`, where a sensor's noise has the variance `1/sᵢ`
and the state `xₖ` has the variance `1/Dₖ`: the noise that it lets in, plus what it misses. -/
def error (j : Nat) (w : Nat → K) : K := P.power w + sum P.size fun k =>
  (identity j k - P.pull w k) * (identity j k - P.pull w k) / P.ridge k

/-- The operator moves from one side of a weighted product to the other. -/
theorem adjoint (w x : Nat → K) : sum P.sensors (fun i => P.weight i * w i * P.data x i)
    = sum P.size fun k => P.pull w k * x k :=
  sum_transpose _ _ _ _ _

/-- xᵀFx is the product of x with F x. -/
theorem power_data (x : Nat → K) :
    P.power (P.data x) = sum P.size fun k => P.pull (P.data x) k * x k := by
  rw [← adjoint]
  exact sum_congr (by grind)

variable {P}

/-- No state has a negative cost. -/
theorem cost_nonneg (proper : P.Proper) (x : Nat → K) : 0 ≤ P.cost x := by
  have seen : 0 ≤ P.power (P.data x) :=
    sum_nonneg fun i inside => mul_nonneg (proper.1 i inside) (mul_self_nonneg _)
  have := sum_nonneg (n := P.size) fun k inside =>
    mul_nonneg (a := P.ridge k) (by grind [proper.2 k inside]) (mul_self_nonneg (x k))
  grind [cost]

/-- A bound on a variance can be loosened. -/
theorem VarianceAtMost.mono {larger : K} (bound : P.VarianceAtMost j c) (proper : P.Proper)
    (le : c ≤ larger) : P.VarianceAtMost j larger := fun x => by
  grind [bound x, mul_le_mul_left (cost_nonneg proper x) le]

/-- If every state keeps a share t of its cost, no variance grows by more than 1/t. -/
theorem VarianceAtMost.of_share {Q : Inversion K} {t : K} (bound : P.VarianceAtMost j c)
    (nonneg : 0 ≤ c) (positive : 0 < t) (kept : ∀ x, t * P.cost x ≤ Q.cost x) :
    Q.VarianceAtMost j (c / t) := fun x => by
  have := mul_le_mul_left (div_nonneg nonneg (b := t) (by grind)) (kept x)
  rw [show c / t * (t * P.cost x) = c * P.cost x by
    have : t ≠ 0 := by grind
    grind] at this
  grind [bound x]

/-- Larger weights give a larger power. -/
theorem power_mono {weight : Nat → K} {factor : K}
    (le : ∀ i < P.sensors, P.weight i ≤ factor * weight i) (w : Nat → K) :
    P.power w ≤ factor * { P with weight }.power w := by
  rw [power, power, ← sum_scale]
  exact sum_mono fun i inside => by
    grind [mul_le_mul_left (mul_self_nonneg (w i)) (le i inside)]

end Inversion

open Inversion
variable {P : Inversion K} {j : Nat} {c : K}

/-- **Any estimator bounds the variance.** C_jj is at most the mean square error of any linear
estimator of the coefficient j. The estimator may be rounded, and need cancel nothing exactly. -/
theorem variance_le_error (proper : P.Proper) (inside : j < P.size) (w : Nat → K) :
    P.VarianceAtMost j (P.error j w) := fun x => by
  suffices x j ^ 2 ≤ P.error j w * P.cost x by grind
  refine discriminant_le fun a b => ?_
  let miss k := identity j k - P.pull w k
  have seen := sum_nonneg (n := P.sensors) fun i within =>
    mul_nonneg (proper.1 i within) (mul_self_nonneg (a * w i + b * P.data x i))
  have rest := sum_nonneg (n := P.size) fun k within => div_nonneg (b := P.ridge k)
    (mul_self_nonneg (a * miss k + b * P.ridge k * x k)) (by grind [proper.2 k within])
  rw [sum_quadratic a b (f := fun i => P.weight i * (w i * w i))
    (g := fun i => P.weight i * w i * P.data x i)
    (h := fun i => P.weight i * (P.data x i * P.data x i)) (by grind), adjoint] at seen
  rw [sum_quadratic a b (f := fun k => miss k * miss k / P.ridge k) (g := fun k => miss k * x k)
    (h := fun k => P.ridge k * (x k * x k)) fun k within => by
      have : P.ridge k ≠ 0 := by grind [proper.2 k within]
      generalize miss k = m
      grind,
    sum_linear (h := fun k => miss k * x k) (f := fun k => identity j k * x k)
      (g := fun k => P.pull w k * x k) 1 (-1) (by grind),
    sum_identity inside fun _ _ => rfl] at rest
  simp only [error, cost, power]
  grind

/-- Where (F + D) u is the unit vector j, the variance of the coefficient j is u_j. So it is the
diagonal of the inverse, and the least error of any linear estimator. -/
theorem variance_is_diagonal_of_inverse {u : Nat → K} (proper : P.Proper) (inside : j < P.size)
    (solves : ∀ k < P.size, P.pull (P.data u) k + P.ridge k * u k = identity j k) :
    P.error j (P.data u) = u j ∧ ∀ c, P.VarianceAtMost j c ↔ u j ≤ c := by
  have cost : P.cost u = u j := by
    rw [Inversion.cost, power_data, ← sum_add, ← sum_identity inside solves u]
    exact sum_congr (by grind)
  have least : P.error j (P.data u) = u j := by
    refine .trans (congrArg (P.power (P.data u) + ·) (sum_congr fun k within => ?_)) cost
    have : P.ridge k ≠ 0 := by grind [proper.2 k within]
    rw [← solves k within]
    grind
  have attained := least ▸ variance_le_error proper inside (P.data u)
  have positive : 0 < u j := by
    have := cost_nonneg proper u
    have unit := attained fun _ => 1
    by_cases zero : u j = 0
    · rw [zero] at unit; grind
    · grind
  exact ⟨least, fun c => ⟨fun bound => le_of_mul_le_mul_left positive (by
    have := bound u
    rw [cost] at this
    grind),
    attained.mono proper⟩⟩

/-- The same problem without the sensors that are lost. -/
def Inversion.without (P : Inversion K) (lost : Nat → Bool) : Inversion K :=
  { P with weight := fun i => if lost i then 0 else P.weight i }

/-- The leverage of the sensor `i` is at most `h`: it never holds a larger share of a cost. -/
abbrev Inversion.LeverageAtMost (P : Inversion K) (i : Nat) (h : K) : Prop :=
  ∀ x, P.weight i * (P.data x i * P.data x i) ≤ h * P.cost x

/-- **The bound for lost sensors.** Losing sensors whose leverages add up to h < 1 raises no
variance by more than the factor 1/(1 − h). -/
theorem lost_sensors_bound {lost : Nat → Bool} {leverage : Nat → K} {h : K}
    (bound : P.VarianceAtMost j c) (nonneg : 0 ≤ c)
    (levered : ∀ i < P.sensors, lost i → P.LeverageAtMost i (leverage i))
    (total : sum P.sensors (fun i => if lost i then leverage i else 0) = h) (small : h < 1) :
    (P.without lost).VarianceAtMost j (c / (1 - h)) := by
  refine bound.of_share nonneg (by grind) fun x => ?_
  have : P.power (P.data x) ≤ 1 * (P.without lost).power (P.data x) + P.cost x * h := by
    rw [← total, power, power, show (P.without lost).sensors = P.sensors from rfl,
      ← sum_linear _ _ fun _ _ => rfl]
    refine sum_mono fun i inside => ?_
    simp only [without]
    split
    · grind [levered i inside ‹_› x]
    · grind
  have split : (P.without lost).cost x
      = (P.without lost).power (P.data x) + sum P.size fun k => P.ridge k * (x k * x k) := rfl
  have whole : P.cost x = P.power (P.data x) + sum P.size fun k => P.ridge k * (x k * x k) := rfl
  grind

end PyVerify

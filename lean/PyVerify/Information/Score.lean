import PyVerify.Basic.Derivative
import PyVerify.Basic.Expectation

/-! # The score and the slope

A map is `d = A τ + n`. A source of amplitude `A` shifts the law of the noise, and the shifted law
has the density `p(n - Aτ) / p(n)` against the unshifted one. The score is the derivative of that
ratio in `A`, and the slope of a function is the derivative of its mean. Stein's identity, which
relates the two, follows from these definitions.
-/

namespace PyVerify

/-- The law of a map in `Ω` without a source, and with one of each amplitude. -/
structure Shifts (Ω K : Type) [OrderedField K] extends Expectation Ω K where
  /-- The likelihood ratio of the amplitude `A` against zero, `p(n - Aτ) / p(n)`. -/
  ratio : K → Ω → K
  ratio_zero ω : ratio 0 ω = 1
  l2_ratio A : L2 (ratio A)
  mean_ratio A : mean (ratio A) = 1

variable {Ω K : Type} [OrderedField K] {f s : Ω → K}

namespace Shifts
variable (S : Shifts Ω K)

/-- The mean of `f` when the source has the amplitude `A`. -/
def shifted (f : Ω → K) (A : K) : K := S.inner f (S.ratio A)

/-- How fast the mean of `f` moves with the amplitude. For an estimator with the bias `g` it is
`1 + g′`, and for a smooth function of the map it is `E[τ·∇f]`. -/
noncomputable def slope (f : Ω → K) : K := derivative (S.shifted f)

/-- How far `s` is from the difference quotient of the likelihood ratio. -/
def gap (s : Ω → K) (A : K) : Ω → K := fun ω => (S.ratio A ω - 1) / A - s ω

/-- `s` is the score: the derivative of the likelihood ratio at `A = 0`, in mean square. -/
def IsScore (s : Ω → K) : Prop := S.L2 s ∧ Vanishes fun A => S.inner (S.gap s A) (S.gap s A)

/-- Without a source, the shifted mean is the mean. -/
theorem shifted_zero (f : Ω → K) : S.shifted f 0 = S.mean f :=
  S.mean_congr (by grind [S.ratio_zero])

/-- The mean of a function of finite variance has the derivative E[f s], for any score s. -/
theorem IsScore.differentiates {S : Shifts Ω K} (score : S.IsScore s) (hf : S.L2 f) :
    HasDerivative (S.shifted f) (S.inner f s) := by
  refine score.2.of_le (S.inner_self_nonneg hf) fun A _ => ?_
  have quotient := S.l2_linear A⁻¹ (-A⁻¹) (S.l2_ratio A) (S.l2_const 1)
  have split : S.gap s A = fun ω => 1 * (A⁻¹ * S.ratio A ω + -A⁻¹ * 1) + -1 * s ω := by
    funext ω
    grind [gap]
  have bound := cauchy_schwarz S.toExpectation hf (g := S.gap s A)
    (split ▸ S.l2_linear _ _ quotient score.1)
  suffices (S.shifted f A - S.shifted f 0) / A - S.inner f s = S.inner f (S.gap s A) by rwa [this]
  simp only [shifted, funext S.ratio_zero, S.inner_comm f]
  rw [split, S.inner_linear _ _ quotient score.1 hf,
    S.inner_linear _ _ (S.l2_ratio A) (S.l2_const 1) hf]
  grind

end Shifts

/-- Noise whose law moves smoothly enough along one template to have a score. -/
structure Noise (Ω K : Type) [OrderedField K] extends Shifts Ω K where
  /-- The score along the template, `τᵀs` with `s = -∇ log p(n)`. -/
  score : Ω → K
  is_score : toShifts.IsScore score

variable (N : Noise Ω K)

/-- The Fisher information about the amplitude, `I`. -/
def Noise.information : K := N.inner N.score N.score

/-- The score has a finite variance. -/
theorem Noise.l2_score : N.L2 N.score := N.is_score.1

/-- **Stein's identity.** For any function f of finite variance, E[f s] is the slope of the mean of
f in the amplitude. -/
theorem stein (hf : N.L2 f) : N.inner f N.score = N.slope f :=
  (N.is_score.differentiates hf).eq.symm

/-- The score has the mean zero. -/
theorem Noise.mean_score : N.mean N.score = 0 := by
  have constant A : N.shifted (fun _ => 1) A = 1 :=
    (N.mean_congr (by grind)).trans (N.mean_ratio A)
  have flat : HasDerivative (N.shifted fun _ => 1) 0 := fun _ _ =>
    ⟨1, by grind, fun _ _ _ _ => by simp only [constant]; grind⟩
  rw [← (N.is_score.differentiates (N.l2_const 1)).unique flat]
  exact N.mean_congr (by grind)

/-- **The law fixes the score.** Any two scores of one law and its shifts are equal in mean square,
and give the same information. -/
theorem law_fixes_score (other : N.IsScore s) :
    N.inner (fun ω => s ω - N.score ω) (fun ω => s ω - N.score ω) = 0 ∧
      N.inner s s = N.information := by
  have same {f} (hf : N.L2 f) := (other.differentiates hf).unique (N.is_score.differentiates hf)
  have square := N.inner_expand 1 (-1) other.1 N.l2_score
  rw [show (fun ω => 1 * s ω + -1 * N.score ω) = fun ω => s ω - N.score ω by grind] at square
  grind [Noise.information, same other.1, same N.l2_score, N.inner_comm s N.score]

end PyVerify

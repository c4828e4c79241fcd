import PyVerify.Models.Examples

/-! A false score for binomial noise, which would give it η = 229/4.

Rejected with: Type mismatch
Refuted by: PyVerify.false_score_is_no_score
-/

open PyVerify

theorem broken : binomial.noise.IsScore falseScore :=
  binomial.noise.is_score

import PyVerify.Information.Score

/-! Stein's identity, for any function of mean zero in place of the score.

Rejected with: Type mismatch
Refuted by: PyVerify.stein_needs_the_score
-/

open PyVerify

theorem broken {Ω K : Type} [OrderedField K] (N : Noise Ω K) (f s : Ω → K) (hf : N.L2 f)
    (centred : N.mean s = 0) :
    N.inner f s = N.slope f :=
  stein N hf

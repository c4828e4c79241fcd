import PyVerify.Certificate.Soundness
import PyVerify.Certificate.Specification

/-! # No theorem about instruments is vacuous -/

namespace PyVerify

/-- Two sensors with unit noise, and the operator `[[1, 1, 0], [2, 2, 0]]`. -/
def twins (kind : Kind) : Instrument where
  kind := kind
  threshold := 2
  scale := 1
  sensors := #[⟨1, some 4⟩, ⟨1, some 0⟩]
  columns := #[⟨1, [(0, 1), (1, 2)]⟩, ⟨1 / 2, [(0, 1), (1, 2)]⟩, ⟨1, []⟩]

/-- An instrument with two equal columns and a dead one has an accepted claim of each kind, whether
it is linear or measures intensities. So blind coordinates and unseen directions exist. -/
theorem twins_have_every_claim (kind : Kind) :
    ∀ claim ∈ [.blind 2, .unseen [(0, 1), (1, -1)], .responds 0, .silent 1],
      (twins kind).Satisfies claim := by
  have checked : (twins kind).wellFormed = true ∧
      ∀ claim ∈ [.blind 2, .unseen [(0, 1), (1, -1)], .responds 0, .silent 1],
        (twins kind).accepts claim = true := by
    cases kind <;> decide +kernel
  exact fun claim listed => checker_is_sound checked.1 (checked.2 claim listed)

/-- The checker rejects a false claim of each kind about that instrument, and an empty witness. -/
theorem twins_have_false_claims :
    ∀ claim ∈ [.blind 0, .unseen [(0, 1), (1, 1)], .unseen [], .responds 1, .silent 0],
      (twins .linear).accepts claim = false := by
  decide +kernel

/-- The specification's early exit takes both verdicts on that instrument. -/
theorem twins_take_both_verdicts :
    (twins .linear).specified 0 = true ∧ ¬ (twins .linear).specified 1 = true := by
  have valid : (twins .linear).wellFormed = true := by decide +kernel
  simp only [specification_agrees_with_full_sum valid, Instrument.Responds]
  decide +kernel

end PyVerify

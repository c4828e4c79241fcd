import PyVerify.Information.Chains
import PyVerify.Information.Latent
import PyVerify.Models.Lattice

/-! # Mixtures and samplers whose hypotheses are proved

A coin picks one of two histograms. A sampler of that coin stays where it is with some chance, and
otherwise draws from the posterior.
-/

namespace PyVerify

/-- A probability. -/
structure Chance where
  value : Rat
  valid : 0 ≤ value ∧ value ≤ 1 := by decide +kernel

/-- The chance of the side `z` of a coin that shows 1 with the chance `p`, and otherwise 0. -/
def Chance.side (p : Chance) (z : Nat) : Rat := if z = 0 then 1 - p.value else p.value

/-- Neither side of a coin has a negative chance. -/
theorem Chance.side_nonneg (p : Chance) (z : Nat) : 0 ≤ p.side z := by grind [side, p.valid]

/-- A sum over the sides of a coin has two terms. -/
theorem Chance.sum_sides (p : Chance) (f : Nat → Rat) :
    sum 2 (fun z => p.side z * f z) = (1 - p.value) * f 0 + p.value * f 1 := by
  simp [sum, side, Rat.zero_add]

/-- The chances of a coin's sides add up to 1. -/
theorem Chance.side_unit (p : Chance) : sum 2 p.side = 1 := by
  simp only [sum, side]
  grind

/-- The law of a coin. -/
def coin (p : Chance) : Expectation Nat Rat :=
  .finite 2 id p.side (fun z _ => p.side_nonneg z) p.side_unit

/-- Stay with the chance `lazy`, and otherwise toss the coin `p` afresh. -/
def retoss (lazy p : Chance) : Move Rat 2 where
  chance u v := lazy.value * identity u v + (1 - lazy.value) * p.side v
  nonneg u _ v _ := Rat.add_nonneg (Rat.mul_nonneg lazy.valid.1 (by grind [identity]))
    (Rat.mul_nonneg (by grind [lazy.valid]) (p.side_nonneg v))
  unit u _ := by
    simp only [sum, identity, Chance.side]
    grind

namespace Histogram
variable {bins : Nat} (p : Chance) (tails heads : Histogram bins)

/-- `heads` with the chance `p`, and otherwise `tails`. -/
def blend : Histogram bins where
  weight i := (1 - p.value) * tails.weight i + p.value * heads.weight i
  nonneg i := Rat.add_nonneg (Rat.mul_nonneg (by grind [p.valid]) (tails.nonneg i))
    (Rat.mul_nonneg p.valid.1 (heads.nonneg i))
  first := by grind [tails.first, heads.first]
  last := by grind [tails.last, heads.last]
  unit := by
    rw [sum_linear (f := tails.probability) (g := heads.probability) (1 - p.value) p.value
      (by grind [probability])]
    unfold probability
    grind [tails.unit, heads.unit]

/-- The histogram that the side `z` of the coin picks. -/
def picked (z : Nat) : Histogram bins := if z = 0 then tails else heads

/-- A blend is a mixture over its coin. -/
def mixture : Mixture (blend p tails heads).noise Nat where
  prior := coin p
  given z := (picked tails heads z).noise
  total_mean _ _ := ⟨trivial, by
    refine .trans ?_ (p.sum_sides _).symm
    exact sum_linear _ _ fun i _ => by simp only [lattice, picked, probability, blend]; grind⟩
  total_slope _ _ := ⟨trivial, by
    simp only [slope_is_mean_gradient]
    refine .trans ?_ (p.sum_sides _).symm
    exact sum_linear _ _ fun i _ => by simp only [picked, blend]; grind⟩
  l2_score_given _ := trivial
  l1_information := trivial

/-- The chance of an outcome together with a side of the coin. -/
def joint (ω : Nat × Nat) : Rat := p.side ω.2 * (picked tails heads ω.2).probability ω.1

/-- The chance of `heads` given the outcome `i`, by Bayes' rule. -/
def odds (i : Nat) : Chance where
  value := joint p tails heads (i, 1) / (joint p tails heads (i, 0) + joint p tails heads (i, 1))
  valid := by
    have nonneg z : 0 ≤ joint p tails heads (i, z) := Rat.mul_nonneg (p.side_nonneg z) <| by
      grind [probability, (picked tails heads z).nonneg i, (picked tails heads z).nonneg (i + 1)]
    exact ⟨div_nonneg (nonneg 1) (Rat.add_nonneg (nonneg 0) (nonneg 1)),
      div_le_one (nonneg 1) (by grind [nonneg 0])⟩

/-- `complete` holds each outcome of the blend together with its coin. -/
abbrev Completes (complete : Lattice (Nat × Nat)) : Prop :=
  complete.Gathers (blend p tails heads).lattice Prod.fst (· / 2) ∧
  complete.size = (bins + 1) * 2 ∧ ∀ k < complete.size, complete.point k = (k / 2, k % 2) ∧
    complete.probability (k / 2, k % 2)
      = (blend p tails heads).probability (k / 2) * (odds p tails heads (k / 2)).side (k % 2)

/-- One sweep of a sampler that stays put with the chance `lazy`. -/
def sampler (lazy : Chance) (complete : Lattice (Nat × Nat))
    (completes : Completes p tails heads complete := by decide +kernel) :
    Sampler (blend p tails heads).noise where
  states := 2
  complete := complete.noise
  hides := complete.processing _ completes.1
  chance i := (odds p tails heads i).side
  nonneg _ z _ := Chance.side_nonneg _ z
  unit _ := Chance.side_unit _
  bayes {F} _ := by
    show sum complete.size _ = sum (bins + 1) fun i => (blend p tails heads).probability i * _
    simp only [← sum_scale]
    rw [sum_rows, ← completes.2.1]
    exact sum_congr fun k inside => by
      simp only [completes.2.2 k inside, Rat.mul_assoc]
      rfl
  l2_expected := trivial
  moves i := [retoss lazy (odds p tails heads i)]
  burn := 0
  kept := 1
  balanced i T listed u _ v _ := by
    cases List.mem_singleton.mp listed
    grind [retoss, identity]
  kept_pos := by decide
  l1_product := trivial

/-- The drift of an outcome together with a side of the coin. -/
def jointDrift (ω : Nat × Nat) : Rat := p.side ω.2 * (picked tails heads ω.2).drift ω.1

/-- The outcomes of a blend together with its coin. -/
def withCoin (valid : IsDriftingLaw ((bins + 1) * 2) (fun k => (k / 2, k % 2)) (joint p tails heads)
    (jointDrift p tails heads) := by decide +kernel) : Lattice (Nat × Nat) :=
  ⟨_, _, _, _, valid⟩

end Histogram
end PyVerify

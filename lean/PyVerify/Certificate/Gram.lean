import PyVerify.Certificate.Packing
import PyVerify.Certificate.Types

/-! # Checking a bound on a variance

The information matrix is formed once, in integers, with each sensor's weight rounded down to 64
bits. That matrix is under the exact one, and over it once it is raised by a part in `2⁶⁴`. A
witness is an approximate column of `(F + D)⁻¹`, and bounds the variance from either side.
-/

namespace PyVerify

/-- The state that is `scale` times these integers. -/
structure Witness where
  scale : Rat := 0
  entries : Sparse := []

/-- The state. -/
def Witness.state (w : Witness) (k : Nat) : Rat := w.scale * dense w.entries k

/-- `Σᵢ Wᵢ aᵢⱼ aᵢₖ`, for rounded weights `W` and the integer matrix `a`. -/
structure Gram where
  instrument : Instrument
  rounded : Rounded
  table : Packed
  /-- Whether the instrument is well formed, and each weight was rounded as it should be. -/
  valid : Bool

/-- What rounding can have taken off a weight. -/
def slack : Rat := 1 + 1 / fineness

/-- The rounded weight of the sensor `i`. -/
def Rounded.get (w : Rounded) (i : Nat) : Rat := w.unit * w.whole.getD i 0

/-- The products of the columns, with these integers as the sensors' weights. -/
def Gram.products (I : Instrument) (whole : Array Int) : Array (Array Int) :=
  let weighted := tabulate I.columns.size fun k =>
    let column := addScaled (.replicate I.sensors.size 0) 1 (I.column k).entries
    tabulate I.sensors.size fun i => whole.getD i 0 * column.getD i 0
  let rows := Packed.of I.sensors.size I.columns.size (fun i k => (weighted.getD k #[]).getD i 0)
    (I.columns.foldl (fun room column => max room (norm column.entries)) 0)
  tabulate I.columns.size fun j => rows.combine (I.column j).entries

/-- The matrix of an instrument, on sensors with these weights. -/
def Gram.of (I : Instrument) (weight : Array Rat) : Gram :=
  let rounded := Rounded.of weight
  let table := products I rounded.whole
  { instrument := I, rounded
    table := .of I.columns.size I.columns.size (fun j k => (table.getD j #[]).getD k 0) (2 ^ 96)
    valid := I.wellFormed && (List.range I.sensors.size).all fun i =>
      0 ≤ rounded.get i && rounded.get i ≤ weight.getD i 0 &&
        weight.getD i 0 ≤ slack * rounded.get i }

namespace Gram
variable (G : Gram)

/-- `F x` and `xᵀFx`, with the rounded weights. -/
def apply (w : Witness) : (Nat → Rat) × Rat :=
  let product := G.table.combine w.entries
  let unit := G.rounded.unit * G.instrument.scale * G.instrument.scale * w.scale
  (fun k => unit * product.getD k 0, unit * w.scale * dot (product.getD · 0) 0 w.entries)

/-- Whether the matrix is valid, and the witness lists coefficients in order. -/
def fits (w : Witness) : Bool := G.valid && rising 0 G.instrument.columns.size w.entries

/-- Whether the witness shows that the variance of the coefficient `j` is at most `c`. -/
def provesAtMost (ridge : Nat → Rat) (j : Nat) (c : Rat) (w : Witness) : Bool :=
  let size := G.instrument.columns.size
  G.fits w && j < size && (List.range size).all (0 < ridge ·) &&
    let (pull, power) := G.apply w
    staysUnder (fun k => let miss := identity j k - pull k; miss * miss / ridge k) (c - power) size

/-- Whether it shows that the variance is over `c`. -/
def provesOver (ridge : Nat → Rat) (j : Nat) (c : Rat) (w : Witness) : Bool :=
  G.fits w && 0 < c && staysUnder (fun k => let x := w.state k; ridge k * (x * x))
    (w.state j * w.state j / c - slack * (G.apply w).2) G.instrument.columns.size

variable {I : Instrument} {weight ridge : Array Rat} {w : Witness} {j k : Nat} {c : Rat}

/-- The table holds the weighted products of the columns. -/
theorem products_eq (valid : I.wellFormed = true) (whole : Array Int) (hj : j < I.columns.size)
    (hk : k < I.columns.size) : ((products I whole).getD j #[]).getD k 0
      = sum I.sensors.size fun i => whole.getD i 0 * I.matrix i j * I.matrix i k := by
  rw [products, tabulate_get _ hj, Packed.combine_get (I.column_rising valid _) hk]
  refine sum_congr fun i inside => ?_
  rw [tabulate_get _ hk, tabulate_get _ inside, Array.getD_eq_getD_getElem? (xs := addScaled _ _ _),
    addScaled_get]
  simp only [Array.getElem?_replicate, inside, if_true, Option.map_some, Option.getD_some,
    Instrument.matrix]
  grind

/-- A sum of integers is the same among the rationals. -/
theorem cast_sum (n : Nat) (f : Nat → Int) : ((sum n f : Int) : Rat) = sum n fun i => (f i : Rat) :=
  (sum_intCast n f).symm

/-- The integer products are F x and xᵀFx, for the rounded weights. -/
theorem apply_eq (fits : (of I weight).fits w = true) :
    let P := { I.inversion weight ridge with weight := (Rounded.of weight).get }
    (∀ k < P.size, ((of I weight).apply w).1 k = P.pull (P.data w.state) k) ∧
      ((of I weight).apply w).2 = P.power (P.data w.state) := by
  intro P
  have valid : I.wellFormed = true := by grind [Gram.fits, of]
  have ordered : rising 0 I.columns.size w.entries = true := by grind [Gram.fits, of]
  have pull : ∀ k < P.size, ((of I weight).apply w).1 k = P.pull (P.data w.state) k := by
    intro k (inside : k < I.columns.size)
    have swap := sum_transpose I.sensors.size I.columns.size I.operator
      (fun i => P.weight i * I.operator i k) w.state
    refine .trans ?_ (swap.symm.trans (sum_congr fun i _ => ?_))
    · simp only [apply, of]
      rw [Packed.combine_get ordered inside, cast_sum, ← sum_scale]
      refine sum_congr fun j within => ?_
      rw [products_eq valid _ within inside, Rat.intCast_mul, cast_sum, ← sum_scale, ← sum_scale,
        Rat.mul_comm _ (w.state j), ← sum_scale]
      refine sum_congr fun i _ => ?_
      simp only [P, Rounded.get, Instrument.operator, Witness.state, Rat.intCast_mul]
      grind
    · show _ = P.weight i * sum I.columns.size (fun j => I.operator i j * w.state j)
        * I.operator i k
      grind
  refine ⟨pull, ?_⟩
  rw [P.power_data, ← sum_congr fun k inside => congrArg (· * w.state k) (pull k inside)]
  simp only [apply]
  rw [dot_eq ordered, Int.zero_add, cast_sum, ← sum_scale]
  refine sum_congr fun k _ => ?_
  simp only [Witness.state, Rat.intCast_mul]
  grind

/-- Each rounded weight is under the exact one, by at most the slack. -/
theorem weights_close (fits : (of I weight).fits w = true) : ∀ i < I.sensors.size,
    0 ≤ (Rounded.of weight).get i ∧ (Rounded.of weight).get i ≤ weight.getD i 0 ∧
      weight.getD i 0 ≤ slack * (Rounded.of weight).get i := by
  simp only [Gram.fits, of, Bool.and_eq_true, List.all_eq_true, List.mem_range,
    decide_eq_true_eq] at fits
  grind

/-- The exact response to a witness is at most the rounded one, times the slack. -/
theorem power_le (fits : (of I weight).fits w = true) :
    (I.inversion weight ridge).power ((I.inversion weight ridge).data w.state)
      ≤ slack * ((of I weight).apply w).2 :=
  (apply_eq (ridge := ridge) fits).2 ▸
    Inversion.power_mono (fun i inside => (weights_close fits i inside).2.2) _

/-- An upper bound that a witness shows holds for the exact weights. -/
theorem atMost_of_proves
    (proved : (of I weight).provesAtMost (I.inversion weight ridge).ridge j c w = true) :
    (I.inversion weight ridge).VarianceAtMost j c := by
  simp only [provesAtMost, Bool.and_eq_true, decide_eq_true_eq, List.all_eq_true,
    List.mem_range] at proved
  have ⟨⟨⟨fits, inside⟩, positive⟩, under⟩ := proved
  have ⟨pull, power⟩ := apply_eq (ridge := ridge) fits
  let Q := I.inversion weight ridge
  let P := { Q with weight := (Rounded.of weight).get }
  have proper : P.Proper := ⟨fun i within => (weights_close fits i within).1, positive⟩
  have small : P.error j (P.data w.state) ≤ c := by
    have := sum_lt_of_staysUnder under
    rw [power, sum_congr fun k within => by rw [pull k within]] at this
    rw [Inversion.error, Rat.add_comm]
    exact Rat.le_of_lt (Rat.lt_sub_right_iff_add_lt.mp this)
  have bound := (variance_le_error proper inside _).mono proper small
  have nonneg : 0 ≤ c := by
    false_or_by_contra
    have := mul_le_mul_left (Inversion.cost_nonneg proper fun _ => 1) (a := c) (b := 0) (by grind)
    grind [bound fun _ => 1]
  intro x
  have more : P.power (P.data x) ≤ 1 * Q.power (Q.data x) := Inversion.power_mono (P := P)
    (weight := Q.weight)
    (fun i within => (Rat.one_mul _).symm ▸ (weights_close fits i within).2.1) _
  rw [Rat.one_mul] at more
  exact Rat.le_trans (bound x) (mul_le_mul_left nonneg (Rat.add_le_add_right.mpr more))

/-- So does a lower bound. -/
theorem over_of_proves
    (proved : (of I weight).provesOver (I.inversion weight ridge).ridge j c w = true) :
    ¬ (I.inversion weight ridge).VarianceAtMost j c := fun bound => by
  simp only [provesOver, Bool.and_eq_true, decide_eq_true_eq] at proved
  have under : sum (I.inversion weight ridge).size _ < _ := sum_lt_of_staysUnder proved.2
  have power := power_le (ridge := ridge) proved.1.1
  have less : (I.inversion weight ridge).cost w.state < w.state j * w.state j / c := by
    grind [Inversion.cost]
  have := (Rat.lt_div_iff proved.1.2).mp less
  grind [bound w.state]

end Gram
end PyVerify

import PyVerify.Certificate.Setup
import PyVerify.Observability.Resolution

/-! # The four types

A coefficient with a signal is confounded if its variance is larger than some test allows. The
variance is that of the exact inputs. The tests are conventions, and their sums are taken to 64
bits.

Here a power `Pⱼ`, a ridge `Dⱼ` and a variance are in units of the step. The basic test has the
ridge `min(1, τ²)` for the threshold `τ`, and asks for three quarters of the resolution
`Pⱼ/(Dⱼ + Pⱼ)` that the coefficient would have alone.
-/

namespace PyVerify

/-- A ridge, and the largest variance that it allows each coefficient that it tests. -/
structure Test where
  ridge : Array Rat
  allowed : Array (Option Rat)

/-- What calibration noise hides of a column. -/
structure Floor where
  /-- The power that a combination needs to stand clear of it. -/
  ridge : Rat := 0
  /-- The power that the column needs apart from the others. -/
  distinct : Rat := 0

/-- The floor of a column with this power, of which noise supplies this share. -/
def Floor.of (power share : Rat) : Floor :=
  let ridge := min (4 * share) (1 / 4)
  ⟨power * ridge, power * (1 - (1 - share) ^ 2 / (1 + ridge) / squareRoot (1 + ridge))⟩

/-- The test with this ridge, for the coefficients that are `tested`. -/
def Test.of (power : Array Rat) (ridge : Nat → Rat) (tested : Nat → Bool := fun _ => true)
    (distinct : Nat → Rat := fun _ => 0) : Test where
  ridge := tabulate power.size ridge
  allowed := power.mapIdx fun j P =>
    let D := ridge j
    if tested j then some (min ((1 - 3 / 4 * P / (D + P)) / D) (D + distinct j)⁻¹) else none

/-- The basic test, and those that close its gaps. -/
def tests (kind : Kind) (threshold : Rat) (power : Array Rat) (floors : Array Floor) : List Test :=
  let (intensity, all, needed) := (kind matches .intensity, List.range power.size, threshold ^ 2)
  let (plain, negligible) := (min 1 needed, needed / 10 ^ 200)
  -- A brighter frame can make a faint coefficient respond, so it is judged as if it just did.
  let faint j := intensity && negligible < power.getD j 0 && power.getD j 0 < needed
  let dim j := if faint j then plain * power.getD j 0 / needed else plain
  -- The more light, the stricter the test is on columns that depend on each other.
  let bright := power.foldl max 0 / 10 ^ 6
  let brightens := intensity && negligible < bright && bright < plain
  let least j := if brightens then min (dim j) bright else dim j
  -- Calibration noise makes equal columns differ, and that difference is no information.
  let floor j := floors.getD j {}
  [.of power (fun _ => plain) (!faint ·)]
    ++ (if all.any faint then [.of power dim faint] else [])
    ++ (if brightens then [.of power least] else [])
    ++ if all.any fun j => least j < (floor j).ridge then
      [.of power (fun j => max (least j) (floor j).ridge) (distinct := (floor · |>.distinct))]
    else []

/-- Some of the sensors, with their weights in the information matrix. -/
structure View where
  exposure : Instrument
  weight : Array Rat

/-- The view of the sensors that report. An intensity weighs `4 y / σ²`, plus what the largest step
shows even in the dark. -/
def View.of (largest : Array Rat) (I : Instrument) : View :=
  ⟨I, I.sensors.mapIdx fun i sensor => match sensor.reading, I.kind with
    | none, _ => 0
    | some _, .linear => 1 / sensor.noise ^ 2
    | some _, .intensity => (4 * sensor.light + largest.getD i 0) / sensor.noise ^ 2⟩

/-- The diagonal of the information matrix, with 0 for a column that is not clear. -/
def View.power (view : View) (clear : Array Bool) : Array Rat :=
  let rounded := Rounded.of view.weight
  view.exposure.columns.mapIdx fun j column => if clear.getD j false then
    (column.step * view.exposure.scale) ^ 2 * rounded.squares column.entries else 0

/-- The problem of finding the state from sensors with these weights, under a ridge in steps. -/
def Instrument.inversion (I : Instrument) (weight : Array Rat) (ridge : Array Rat) :
    Inversion Rat where
  sensors := I.sensors.size
  size := I.columns.size
  operator := I.operator
  weight := (weight.getD · 0)
  ridge k := ridge.getD k 0 / (I.column k).step ^ 2

/-- All that the types need, beyond what has a signal. -/
structure Analysis where
  /-- The instrument without the columns that are only calibration noise. -/
  kept : Instrument
  /-- The sensors that some frame has. -/
  reference : View
  /-- The sensors of each frame that lacks some of those. -/
  losses : List View
  floors : Array Floor
  tests : List Test

namespace Scene
variable (S : Scene)

/-- The floors, from a view of every sensor. So a loss changes the information, and not them. -/
def floors (complete : View) : Array Floor :=
  S.calibration.elim #[] fun C =>
    let (I, gain) := (complete.exposure, Rounded.of C.gain)
    (complete.power (tabulate S.size (S.clear I))).mapIdx fun j power =>
      let entries := (I.column j).entries
      let squares := gain.squares entries / C.variance.getD j 0
      .of power (entries.length / max squares (C.limit entries).1)

/-- The analysis of the reference frame. -/
def analysis : Analysis :=
  let I := S.reference
  let view := View.of (if I.kind matches .intensity then I.largest else #[])
  let clear := tabulate S.size (S.clear I)
  let floors := S.floors (view (I.reading fun i => some ((I.sensor i).reading.getD 0)))
  let reporting (J : Instrument) := J.sensors.toList.map (·.reading.isSome)
  let columns := I.columns.mapIdx fun j column =>
    if clear.getD j false then column else { column with entries := [] }
  { kept := { I with columns }
    reference := view I
    losses := ((S.frames.map reporting).eraseDups.erase (reporting I)).map fun reports =>
      let reports := reports.toArray
      view (I.reading fun i => if reports.getD i false then (I.sensor i).reading else none)
    floors
    tests := tests I.kind I.threshold ((view I).power clear) floors }

end Scene

namespace Analysis
variable (A : Analysis)

/-- On the sensors of a view, the coefficient `j` passes every test. -/
def Passes (view : View) (j : Nat) : Prop := ∀ test ∈ A.tests, ∀ most ∈ test.allowed.getD j none,
  (A.kept.inversion view.weight test.ridge).VarianceAtMost j (most * (A.kept.column j).step ^ 2)

/-- The problem behind the error bars, in which every coefficient varies by one step. -/
def stepped : Inversion Rat :=
  A.kept.inversion A.reference.weight (.replicate A.kept.columns.size 1)

/-- The state `x` moves the data less than the threshold when its largest entry is one step, or less
than calibration noise hides. -/
def Faint (x : Nat → Rat) : Prop :=
  let (I, response) := (A.kept, A.stepped.power (A.stepped.data x))
  (∃ k < I.columns.size, response < (I.threshold * x k / (I.column k).step) ^ 2) ∨
    response < sum I.columns.size fun k =>
      (A.floors.getD k {}).ridge * (x k / (I.column k).step) ^ 2

end Analysis

/-- Where a coefficient's value comes from. -/
inductive Provenance where
  | noSignal
  | confounded
  | unverified
  | measured

/-- The coefficient `j` has this type in its worst frame. An unverified one passes on the sensors
that some frame has, and nothing is said of it on the fewer sensors of some other frame. -/
def Scene.HasType (S : Scene) (j : Nat) : Provenance → Prop
  | .noSignal => ¬ S.Signal j
  | .confounded => S.Signal j ∧ ¬ S.analysis.Passes S.analysis.reference j
  | .unverified => S.Signal j ∧ S.analysis.Passes S.analysis.reference j ∧ S.analysis.losses ≠ []
  | .measured => S.Signal j ∧ S.analysis.Passes S.analysis.reference j ∧
      ∀ view ∈ S.analysis.losses, S.Clear view.exposure j ∧ S.analysis.Passes view j

end PyVerify

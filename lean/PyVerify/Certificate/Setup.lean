import PyVerify.Certificate.Instrument

/-! # From the inputs as given to what has a signal

Masks apply first, and the modes multiply after, exactly. A frame whose light could all be noise
counts as dark. A coefficient has a signal if it is in use, responds in every frame, and its column
stands clear of the calibration noise.
-/

namespace PyVerify

/-- A reading for each sensor, or none where it is lost. -/
abbrev Frame := Array (Option Rat)

/-- What a user hands over. -/
structure Setup where
  /-- The operator before any mask, with the noise and the first frame. -/
  given : Instrument := {}
  /-- The other frames. -/
  later : Array Frame := #[]
  /-- Whether each sensor is in use. One that is not listed is. -/
  sensorMask : Array Bool := #[]
  /-- The same for each column of the operator. -/
  mask : Array Bool := #[]
  /-- The modes are `modeScale` times these integers. With none, the columns are typed. -/
  modes : Array Column := #[]
  modeScale : Rat := 1
  /-- A frame is dark if its light, in units of the noise, adds up to less than this. -/
  dark : Rat := 0
  /-- The calibration noise of `Aᵢⱼ` is `bySensorᵢ byColumnⱼ`. With none, the operator is exact. -/
  bySensor : Array Rat := #[]
  byColumn : Array Rat := #[]
  /-- For 0, 1, 2, … entries `z` of pure noise: what `Σ z²` and `Σ max(z² - 9, 0)` stay under. -/
  limits : Array (Rat × Rat) := #[]

/-- The calibration noise of the instrument that is typed: `z² = gainᵢ aᵢⱼ² / varianceⱼ`, for the
integer entry `aᵢⱼ`. -/
structure Calibration where
  gain : Array Rat
  variance : Array Rat
  limits : Array (Rat × Rat)

/-- The instrument that is typed, in each of its frames. -/
structure Scene where
  /-- Whether a mask leaves the coefficient out. -/
  masked : Nat → Bool
  frames : List Instrument
  /-- The instrument in the mean frame, without the sensors that no frame has. -/
  reference : Instrument
  calibration : Option Calibration

namespace Instrument
variable (I : Instrument)

/-- The instrument with other readings. -/
def reading (frame : Nat → Option Rat) : Instrument :=
  { I with sensors := tabulate I.sensors.size fun i => ⟨(I.sensor i).noise, frame i⟩ }

/-- For each sensor, the largest squared change of its field that one step makes. -/
def largest : Array Rat :=
  I.columns.foldl (init := .replicate I.sensors.size 0) fun most column =>
    let unit := column.step * I.scale * (column.step * I.scale)
    column.entries.foldl (init := most) fun most (i, a) =>
      most.modify i (max · (unit * (a * a : Int)))

/-- Whether each sensor sees some coefficient. -/
def lit : Array Bool :=
  I.columns.foldl (init := .replicate I.sensors.size false) fun lit column =>
    column.entries.foldl (init := lit) fun lit (i, _) => lit.setIfInBounds i true

/-- The instrument in a frame. Sensors that see nothing read 0, and so does all of a dark frame. -/
def exposed (lit : Array Bool) (dark : Rat) (frame : Frame) : Instrument :=
  let J := I.reading fun i => if lit.getD i false then frame.getD i none else some 0
  if reaches (fun sensor => sensor.light / sensor.noise) dark J.sensors.toList then J
  else J.reading fun i => (J.sensor i).reading.map fun _ => 0

/-- The entries of the column `j` at the sensors that report. -/
def live (j : Nat) : Sparse :=
  (I.column j).entries.filter fun entry => (I.sensor entry.1).reading.isSome

end Instrument

namespace Setup
variable (S : Setup)

/-- The operator, with zeros under both masks. -/
def masked : Instrument :=
  { S.given with columns := tabulate S.given.columns.size fun k => ⟨(S.given.column k).step,
      (S.given.column k).entries.filter fun entry =>
        (S.mask.getD k true && S.sensorMask.getD entry.1 true) && entry.2 != 0⟩ }

/-- The instrument that is typed: the masked operator, times the modes if there are any. -/
def instrument : Instrument :=
  let I := S.masked
  if S.modes.isEmpty then I else
  { I with scale := I.scale * S.modeScale, columns := S.modes.map fun mode =>
      let product := I.addProduct (.replicate I.sensors.size 0) mode.entries
      ⟨mode.step, listed (product.getD · 0) [] I.sensors.size⟩ }

/-- The variance that calibration gives each column. A mode gathers that of its actuators. -/
def variances : Array Rat :=
  let own := S.byColumn.map (· ^ 2)
  let I := S.masked
  if S.modes.isEmpty then own else S.modes.map fun mode => S.modeScale ^ 2 *
    total (fun (k, b) => if (I.column k).entries.isEmpty then 0 else own.getD k 0 * (b * b : Int))
      mode.entries

/-- All the frames. -/
def frames : List Frame := S.given.sensors.map (·.reading) :: S.later.toList

/-- Each sensor's mean over the frames in which it reports. -/
def mean : Frame :=
  let frames := S.frames
  tabulate S.given.sensors.size fun i =>
    let values := frames.filterMap (·.getD i none)
    if values.isEmpty then none else some (values.foldl (· + ·) 0 / values.length)

/-- What is typed. -/
def scene : Scene :=
  let I := S.instrument
  let exposed := I.exposed I.lit S.dark
  { masked := fun j => S.modes.isEmpty && !S.mask.getD j true
    frames := S.frames.map exposed
    reference := exposed S.mean
    calibration := if S.bySensor.isEmpty then none
      else some ⟨S.bySensor.map fun a => (I.scale / a) ^ 2, S.variances, S.limits⟩ }

/-- Whether the lists have their lengths, and the calibration noise and its limits are positive. -/
def wellFormed : Bool :=
  let (sensors, size) := (S.given.sensors.size, S.given.columns.size)
  S.given.wellFormed && S.later.all (·.size == sensors) &&
    S.sensorMask.size ∈ [0, sensors] && S.mask.size ∈ [0, size] &&
    S.modes.all (rising 0 size ·.entries) &&
    (S.bySensor.size, S.byColumn.size, S.limits.size) ∈ [(0, 0, 0), (sensors, size, sensors + 1)] &&
    (S.bySensor ++ S.byColumn).all (0 < ·) && S.limits.all fun (a, b) => 0 < a && 0 < b

/-- A masked entry is zero, and every other entry is as it was given. -/
theorem masked_matrix {k : Nat} (inside : k < S.given.columns.size) (i : Nat) : S.masked.matrix i k
    = if S.mask.getD k true && S.sensorMask.getD i true then S.given.matrix i k else 0 := by
  rw [Instrument.matrix, Instrument.column, masked, tabulate_get _ inside]
  exact dense_filter (fun i => S.mask.getD k true && S.sensorMask.getD i true) _ i

/-- With modes, what is typed is the exact product of the masked operator and the modes. -/
theorem instrument_matrix {i j : Nat} (sensor : i < S.given.sensors.size) (mode : j < S.modes.size)
    (ordered : rising 0 S.masked.columns.size S.modes[j].entries = true) : S.instrument.matrix i j
      = sum S.masked.columns.size fun k => S.masked.matrix i k * dense S.modes[j].entries k := by
  have some : S.modes.isEmpty = false := by grind
  have sensor : i < S.masked.sensors.size := sensor
  rw [Instrument.matrix, Instrument.column, instrument]
  simp [some, mode, dense_listed, dense, sensor, Instrument.addProduct_get ordered]

end Setup

namespace Calibration
variable (C : Calibration)

/-- `z²` for an entry of the column `j`. -/
def square (j : Nat) (entry : Nat × Int) : Rat :=
  max (C.gain.getD entry.1 0 * (entry.2 * entry.2 : Int) / C.variance.getD j 0) 0

/-- What `z²` has beyond 9. A faint poke on a few sensors shows in the sum of these. -/
def excess (j : Nat) (entry : Nat × Int) : Rat := max (C.square j entry - 9) 0

/-- The two limits for so many entries. -/
def limit (entries : Sparse) : Rat × Rat := C.limits.getD entries.length (0, 0)

end Calibration

namespace Scene
variable (S : Scene)

/-- The number of coefficients. -/
def size : Nat := S.reference.columns.size

/-- On the sensors that report in `I`, the column `j` is more than calibration noise. -/
def Clear (I : Instrument) (j : Nat) : Prop := ∀ C ∈ S.calibration,
  (C.limit (I.live j)).1 ≤ total (C.square j) (I.live j) ∨
    (C.limit (I.live j)).2 ≤ total (C.excess j) (I.live j)

/-- Whether it is. -/
def clear (I : Instrument) (j : Nat) : Bool := S.calibration.all fun C =>
  let live := I.live j
  reaches (C.square j) (C.limit live).1 live || reaches (C.excess j) (C.limit live).2 live

/-- The coefficient `j` responds in every frame. -/
def Responds (j : Nat) : Prop := ∀ I ∈ S.frames, I.Responds j

/-- It is in use, responds in every frame, and is more than calibration noise. -/
def Signal (j : Nat) : Prop := S.masked j = false ∧ S.Responds j ∧ S.Clear S.reference j

/-- Whether the instrument is well formed in every frame, and its steps are positive. -/
def wellFormed : Bool :=
  S.reference.wellFormed && S.frames.all (·.wellFormed) && S.reference.columns.all (0 < ·.step)

/-- The verdict on calibration noise is that of the exact sums. -/
theorem clear_iff (I : Instrument) (j : Nat) : S.clear I j = true ↔ S.Clear I j := by
  have square (C : Calibration) := reaches_iff (term := C.square j) (by grind [Calibration.square])
  have excess (C : Calibration) := reaches_iff (term := C.excess j) (by grind [Calibration.excess])
  cases known : S.calibration <;> simp [clear, Clear, known, square, excess]

end Scene
end PyVerify

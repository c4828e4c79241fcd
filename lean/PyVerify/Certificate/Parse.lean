import PyVerify.Certificate.Checker

/-! # The text form of a certificate

Each line is a word and then integers. A number `m e` is `m · 2^e`, which holds any float exactly.
-/

namespace PyVerify

/-- No float needs a power of two past this one. -/
def largestExponent : Nat := 2200

/-- `mantissa · 2^exponent`. -/
def dyadic (mantissa exponent : Int) : Except String Rat :=
  if exponent.natAbs ≤ largestExponent then pure (mantissa * (2 : Rat) ^ exponent)
  else throw "an exponent is out of range"

/-- Pairs `mantissa exponent`. -/
def parseNumbers (numbers : Array Rat) : List Int → Except String (Array Rat)
  | [] => pure numbers
  | m :: e :: rest => do parseNumbers (numbers.push (← dyadic m e)) rest
  | _ => throw "expected pairs of a mantissa and an exponent"

/-- Triples `index mantissa shift`, for the integer `mantissa · 2^shift`. -/
def parseEntries (reversed : Sparse) : List Int → Except String Sparse
  | [] => pure reversed.reverse
  | .ofNat i :: mantissa :: .ofNat shift :: rest =>
    if shift ≤ largestExponent then parseEntries ((i, mantissa <<< shift) :: reversed) rest
    else throw "a shift is out of range"
  | _ => throw "expected triples of an index, a mantissa and a shift"

/-- Triples `reports mantissa exponent`, where `reports` is 0 for a sensor that is lost. -/
def parseFrame (frame : Frame) : List Int → Except String Frame
  | [] => pure frame
  | 0 :: 0 :: 0 :: rest => parseFrame (frame.push none) rest
  | 1 :: m :: e :: rest => do parseFrame (frame.push (some (← dyadic m e))) rest
  | _ => throw "expected `1 m e` or `0 0 0` for each sensor"

/-- Ones and zeros. -/
def parseMask (bits : List Int) : Except String (Array Bool) :=
  if bits.all (· ∈ [0, 1]) then pure (bits.toArray.map (· == 1)) else throw "expected only 1 and 0"

/-- Pairs `coefficient weight`. -/
def parseWeights (reversed : Sparse) : List Int → Except String Sparse
  | [] => pure reversed.reverse
  | .ofNat j :: weight :: rest => parseWeights ((j, weight) :: reversed) rest
  | _ => throw "expected pairs of a coefficient and a weight"

/-- Witnesses, each as `count exponent` and then so many triples. -/
def parseWitnesses (reversed : List Witness) : List Int → Except String (List Witness)
  | [] => pure reversed.reverse
  | .ofNat count :: e :: rest => do
    let entries ← parseEntries [] (rest.take (3 * count))
    parseWitnesses (⟨← dyadic 1 e, entries⟩ :: reversed) (rest.drop (3 * count))
  | _ => throw "expected a count, an exponent and so many triples for each witness"
termination_by numbers => numbers.length
decreasing_by simp only [List.length_drop, List.length_cons]; omega

/-- The instrument with one more line. -/
def Instrument.extend (I : Instrument) : String → List Int → Except String Instrument
  | "linear", [] => pure { I with kind := .linear }
  | "intensity", [] => pure { I with kind := .intensity }
  | "threshold", [m, e] => return { I with threshold := ← dyadic m e }
  | "scale", [m, e] => return { I with scale := ← dyadic m e }
  | "lost", [m, e] => return { I with sensors := I.sensors.push ⟨← dyadic m e, none⟩ }
  | "sensor", [m, e, ym, ye] =>
    return { I with sensors := I.sensors.push ⟨← dyadic m e, some (← dyadic ym ye)⟩ }
  | "column", m :: e :: entries =>
    return { I with columns := I.columns.push ⟨← dyadic m e, ← parseEntries [] entries⟩ }
  | _, _ => throw "this is not a part of an instrument"

/-- The inputs with one more line. -/
def Setup.extend (S : Setup) : String → List Int → Except String Setup
  | "frame", readings => return { S with later := S.later.push (← parseFrame #[] readings) }
  | "dark", [m, e] => return { S with dark := ← dyadic m e }
  | "sensor-mask", bits => return { S with sensorMask := ← parseMask bits }
  | "mask", bits => return { S with mask := ← parseMask bits }
  | "mode-scale", [m, e] => return { S with modeScale := ← dyadic m e }
  | "mode", m :: e :: entries =>
    return { S with modes := S.modes.push ⟨← dyadic m e, ← parseEntries [] entries⟩ }
  | "sensor-calibration", numbers => return { S with bySensor := ← parseNumbers #[] numbers }
  | "column-calibration", numbers => return { S with byColumn := ← parseNumbers #[] numbers }
  | "limit", [m, e, m', e'] =>
    return { S with limits := S.limits.push (← dyadic m e, ← dyadic m' e') }
  | word, numbers => do
    -- Taking the instrument out first lets its arrays grow in place.
    let (given, S) := (S.given, { S with given := {} })
    return { S with given := ← given.extend word numbers }

/-- The claim that a line makes. -/
def parseClaim : String → List Int → Except String Claim
  | "masked", [.ofNat j] => pure (.masked j)
  | "blind", [.ofNat j] => pure (.blind j)
  | "responds", [.ofNat j] => pure (.responds j)
  | "silent", [.ofNat j] => pure (.silent j)
  | "no-signal", [.ofNat j] => pure (.typed j .noSignal [])
  | "confounded", .ofNat j :: rest => .typed j .confounded <$> parseWitnesses [] rest
  | "unverified", .ofNat j :: rest => .typed j .unverified <$> parseWitnesses [] rest
  | "measured", .ofNat j :: rest => .typed j .measured <$> parseWitnesses [] rest
  | "error", .ofNat j :: m :: e :: m' :: e' :: rest => do
    let witnesses ← parseWitnesses [] rest
    return .error j (← dyadic m e) (← dyadic m' e') (witnesses.headD {}) (witnesses.getLastD {})
  | "unseen", pairs => .unseen <$> parseWeights [] pairs
  | "faint", numbers => (.faint <| ·.headD {}) <$> parseWitnesses [] numbers
  | _, _ => throw "this is not a claim"

/-- Pass a line's word and integers to `parse`. -/
def parseLine {α : Type} (parse : String → List Int → Except String α) (line : String) :
    Except String α := do
  let word :: words := (line.split ' ').toList | throw "the line is empty"
  let some numbers := words.mapM (·.toInt?) | throw "expected only integers after the first word"
  parse word.copy numbers

end PyVerify

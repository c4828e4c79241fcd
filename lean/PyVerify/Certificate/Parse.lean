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

/-- Triples `sensor mantissa shift`, for the integer `mantissa · 2^shift`. -/
def parseEntries (reversed : Sparse) : List Int → Except String Sparse
  | [] => pure reversed.reverse
  | .ofNat i :: mantissa :: .ofNat shift :: rest =>
    if shift ≤ largestExponent then parseEntries ((i, mantissa <<< shift) :: reversed) rest
    else throw "a shift is out of range"
  | _ => throw "expected triples of a sensor, a mantissa and a shift"

/-- Pairs `coefficient weight`. -/
def parseWitness (reversed : Sparse) : List Int → Except String Sparse
  | [] => pure reversed.reverse
  | .ofNat j :: weight :: rest => parseWitness ((j, weight) :: reversed) rest
  | _ => throw "expected pairs of a coefficient and a weight"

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

/-- The claim that a line makes. -/
def parseClaim : String → List Int → Except String Claim
  | "blind", [.ofNat j] => pure (.blind j)
  | "responds", [.ofNat j] => pure (.responds j)
  | "silent", [.ofNat j] => pure (.silent j)
  | "unseen", pairs => .unseen <$> parseWitness [] pairs
  | _, _ => throw "this is not a claim"

/-- Pass a line's word and integers to `parse`. -/
def parseLine {α : Type} (parse : String → List Int → Except String α) (line : String) :
    Except String α := do
  let word :: words := (line.split ' ').toList | throw "the line is empty"
  let some numbers := words.mapM (·.toInt?) | throw "expected only integers after the first word"
  parse word.copy numbers

end PyVerify

import PyVerify.Certificate.Parse
import PyVerify.Certificate.Soundness
import PyVerify.Certificate.Specification

/-! # The `checker` program

* `checker claims INSTRUMENT CLAIMS` prints `accepted` or `rejected` before each claim.
* `checker responses INSTRUMENT...` prints the specification's verdict on each coefficient.

The exit status is 0, or 1 if a claim is rejected, or 2 if a file is malformed.
-/

open PyVerify

/-- Fold `step` over the lines of a file that are not blank. An error names its line. -/
def foldLines {α : Type} (path : String) (start : α) (step : α → String → Except String α) :
    IO α := do
  let file ← IO.FS.Handle.mk path .read
  let mut state := start
  let mut number := 0
  repeat
    let raw ← file.getLine
    if raw.isEmpty then break
    number := number + 1
    let line := raw.trimAscii.copy
    unless line.isEmpty do
      state ← IO.ofExcept <| (step state line).mapError fun why => s!"{path}, line {number}: {why}"
  return state

/-- An instrument that meets the hypothesis of the soundness theorems. -/
def readInstrument (path : String) : IO {I : Instrument // I.wellFormed = true} := do
  let I ← foldLines path {} fun I => parseLine (Instrument.extend I)
  if valid : I.wellFormed = true then return ⟨I, valid⟩
  throw <| .userError
    s!"{path}: the threshold and the noise must be positive, and each column's sensors in order"

/-- Print the verdict on each claim, and return whether all were accepted. -/
def printClaims (instrument claims : String) : IO Bool := do
  let ⟨I, _⟩ ← readInstrument instrument
  let verdicts ← foldLines claims #[] fun verdicts line =>
    return verdicts.push (I.accepts (← parseLine parseClaim line), line)
  for (accepted, line) in verdicts do
    IO.println s!"{if accepted then "accepted" else "rejected"} {line}"
  return verdicts.all (·.1)

/-- Print each coefficient's verdict, then the numerator and denominator of `r²` in hexadecimal. -/
def printResponses (instrument : String) : IO Unit := do
  let ⟨I, _⟩ ← readInstrument instrument
  let hexadecimal (n : Nat) := String.ofList (Nat.toDigits 16 n)
  for j in [:I.columns.size] do
    let squared := total (I.term j) (I.column j).entries
    IO.println s!"{I.specified j} {hexadecimal squared.num.toNat} {hexadecimal squared.den}"

/-- Run the mode that the first argument names. -/
def main (arguments : List String) : IO UInt32 := do
  try
    match arguments with
    | ["claims", instrument, claims] => return if ← printClaims instrument claims then 0 else 1
    | "responses" :: instruments =>
      instruments.forM printResponses
      return 0
    | _ => throw <| .userError "usage: checker claims INSTRUMENT CLAIMS | responses INSTRUMENT..."
  catch error =>
    IO.eprintln error
    return 2

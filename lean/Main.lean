import PyVerify.Certificate.Parse
import PyVerify.Certificate.Soundness
import PyVerify.Certificate.Specification

/-! # The `checker` program

* `checker claims INSTRUMENT CLAIMS` prints `accepted` or `rejected` before each claim.
* `checker signals INSTRUMENT` prints what has a signal, and `checker tests INSTRUMENT` adds the
  views and the tests, for which a certificate must find witnesses.
* `checker responses INSTRUMENT...` prints the early exit's verdicts in the first frame.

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

/-- A scene that meets the hypothesis of the soundness theorem. -/
def readScene (path : String) : IO {S : Scene // S.wellFormed = true} := do
  let setup ← foldLines path {} fun S => parseLine (Setup.extend S)
  if setup.wellFormed then
    let S := setup.scene
    if valid : S.wellFormed = true then return ⟨S, valid⟩
  throw <| .userError s!"{path}: the threshold, the steps and the noise must be positive, each \
    column's sensors in order, and each list of its full length"

/-- Print the verdict on each claim, and return whether all were accepted. -/
def printClaims (instrument claims : String) : IO Bool := do
  let checker := Checker.of (← readScene instrument).val
  let verdicts ← foldLines claims #[] fun verdicts line =>
    return verdicts.push (checker.accepts (← parseLine parseClaim line), line)
  for (accepted, line) in verdicts do
    IO.println s!"{if accepted then "accepted" else "rejected"} {line}"
  return verdicts.all (·.1)

/-- Print a word and then numbers, each as a mantissa of 60 bits and an exponent. -/
def printNumbers (word : String) (numbers : Array Rat) : IO Unit := do
  let show_ (x : Rat) := let e := magnitude x - 60; s!"{(x / (2 : Rat) ^ e).floor} {e}"
  IO.println (" ".intercalate (word :: numbers.toList.map show_))

/-- Print the specification's view of an instrument. Nothing that is accepted rests on it. -/
def printSpecified (instrument : String) (tests : Bool) : IO Unit := do
  let S := (← readScene instrument).val
  let checker := Checker.of S
  let printEach word (holds : Nat → Bool) :=
    printNumbers word (tabulate S.size fun j => if holds j then 1 else 0)
  for (word, claim) in [("masked", Claim.masked), ("blind", .blind), ("silent", .silent),
      ("signal", .responds)] do
    printEach word (checker.accepts <| claim ·)
  unless tests do return
  let A := checker.analysis.get
  printEach "kept" fun j => !(A.kept.column j).entries.isEmpty
  printNumbers "floor" (tabulate S.size fun j => (A.floors.getD j {}).ridge)
  for view in A.reference :: A.losses do printNumbers "weight" view.weight
  for view in A.losses do printEach "clear" (S.clear view.exposure)
  for test in A.tests do
    printNumbers "ridge" test.ridge
    printNumbers "allowed" (test.allowed.map (·.getD (-1)))

/-- Print each coefficient's verdict, then the numerator and denominator of `r²` in hexadecimal. -/
def printResponses (instrument : String) : IO Unit := do
  let I := (← readScene instrument).val.frames.headD {}
  let hexadecimal (n : Nat) := String.ofList (Nat.toDigits 16 n)
  for j in [:I.columns.size] do
    let squared := total (I.term j) (I.column j).entries
    IO.println s!"{I.specified j} {hexadecimal squared.num.toNat} {hexadecimal squared.den}"

/-- Run the mode that the first argument names. -/
def main (arguments : List String) : IO UInt32 := do
  try
    match arguments with
    | ["claims", instrument, claims] => unless ← printClaims instrument claims do return 1
    | ["signals", instrument] => printSpecified instrument false
    | ["tests", instrument] => printSpecified instrument true
    | "responses" :: instruments => instruments.forM printResponses
    | _ => throw <| .userError "usage: checker claims|signals|tests|responses INSTRUMENT [CLAIMS]"
    return 0
  catch error =>
    IO.eprintln error
    return 2

import Lean

/-! # What the proofs may rest on

Only Lean's three standard axioms, and only code that is its own definition. A file that nothing
imports is never checked at all, so that is a fault too.
-/

namespace Audit
open Lean Elab Command System

/-- The axioms of classical mathematics in Lean. -/
def allowedAxioms : List Name := [``propext, ``Classical.choice, ``Quot.sound]

/-- The Lean files under a folder, without those in hidden folders, in order. -/
def leanFiles (folder : FilePath) : IO (Array FilePath) := do
  let visible (path : FilePath) := path.fileName.all (!·.startsWith ".")
  let paths ← folder.walkDir (pure ∘ visible)
  return (paths.filter (·.extension == some "lean")).qsort (·.toString < ·.toString)

/-- The name of the module in a file, whose path starts at the project's folder. -/
def moduleName (path : FilePath) : Name :=
  ((path.withExtension "").components.filter (· != ".")).foldl .str .anonymous

/-- Report an axiom that a declaration should not need, or code that stands in for it. -/
def auditDeclaration (name : Name) : CommandElabM Unit := do
  let env ← getEnv
  for used in ← collectAxioms name do
    unless used ∈ allowedAxioms do logError m!"{name} rests on the axiom {used}"
  if (Compiler.getImplementedBy? env name).isSome then
    logError m!"{name} has `implemented_by`, so it runs code that is not proved"
  if isExtern env name then
    logError m!"{name} has `extern`, so it runs code that is not proved"

/-- Audit every declaration of every file, and return the documented theorems. -/
def auditLibrary : CommandElabM (Array Name) := do
  let env ← getEnv
  let mut theorems := #[]
  for path in ← leanFiles "." do
    let module := moduleName path
    if module == `Audit || module.getRoot == `Broken then continue
    let some index := env.getModuleIdx? module
      | logError m!"nothing imports {module}"
        continue
    if module.getRoot == `Audit then continue
    for constant in env.header.moduleData[index.toNat]!.constants do
      auditDeclaration constant.name
      let written := (← findDeclarationRanges? constant.name).isSome
      if constant matches .thmInfo _ && written && !env.isProjectionFn constant.name then
        if (← findDocString? env constant.name).isSome then
          theorems := theorems.push constant.name
        else
          logError m!"{constant.name} has no docstring to say it in plain English"
  if theorems.isEmpty then logError "no theorem was audited"
  return theorems

end Audit

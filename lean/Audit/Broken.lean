import Audit.Trust

/-! # The broken copies

Each file in `Broken/` states a false theorem, `broken`. Lean must reject it with one error, the
one that the file names, and the library must prove the negation of that very statement.
-/

namespace Audit
open Lean Elab Command System

/-- A broken copy that was rejected and refuted as it should be. -/
structure BrokenCopy where
  name : String
  fault : String
  message : String
  refutation : String
  deriving ToJson

/-- The rest of the first line that starts with `label`. -/
def labelled (source label : String) : Option String :=
  (source.splitOn "\n").findSome? fun line => (line.dropPrefix? label).map (·.trimAscii.copy)

/-- Run Lean on a file, on top of the library. Return what it declares, and its errors. -/
def elaborate (path : FilePath) (source : String) : CommandElabM (Environment × List String) := do
  let input := Parser.mkInputContext source path.toString
  let (_, position, messages) ← Parser.parseHeader input
  let options := (Elab.async.set {} false).setBool `autoImplicit false
  let done ← IO.processCommands input position (Command.mkState (← getEnv) messages options)
  let errors := done.commandState.messages.toList.filter (·.severity == .error)
  return (done.commandState.env, ← errors.mapM (·.data.toString))

/-- Check one broken copy, and throw an error if it falls short. -/
def auditBrokenCopy (path : FilePath) : CommandElabM BrokenCopy := do
  let source ← IO.FS.readFile path
  let [some fault, some message, some refutation] :=
      ["/-! ", "Rejected with: ", "Refuted by: "].map (labelled source)
    | throwError "it must say what is wrong, and have `Rejected with:` and `Refuted by:` lines"
  let (env, errors) ← elaborate path source
  if errors.isEmpty then throwError "Lean accepts it"
  unless errors.length == 1 && errors.all (·.contains message) do
    throwError "it should fail once, with \"{message}\", but Lean says: {errors}"
  let some claim := env.find? `broken | throwError "it states no theorem `broken`"
  let some (.thmInfo proof) := (← getEnv).find? refutation.toName
    | throwError "{refutation} is not a theorem"
  unless ← withEnv env <| liftTermElabM <| Meta.isDefEq proof.type (mkNot claim.type) do
    throwError "{refutation} does not refute its statement"
  return { name := path.fileStem.getD "", fault, message, refutation }

/-- Check every broken copy, and return those that pass. -/
def auditBrokenCopies : CommandElabM (Array BrokenCopy) := do
  let paths ← leanFiles "Broken"
  if paths.isEmpty then logError "there is no broken copy"
  paths.filterMapM fun path =>
    try some <$> auditBrokenCopy path
    catch error => do
      logError m!"{path}: {error.toMessageData}"
      return none

end Audit

import Audit.Broken
import Audit.Trust
import Main
import PyVerify

/-! # The audit

Lean accepts this file only if the library and the broken copies pass. The findings go to
`.lake/audit.json`, where `pyverify prove` reads them.
-/

open Lean in
run_cmd do
  let theorems ← Audit.auditLibrary
  let broken ← Audit.auditBrokenCopies
  IO.FS.writeFile ".lake/audit.json" (json% {theorems: $theorems, broken: $broken}).compress

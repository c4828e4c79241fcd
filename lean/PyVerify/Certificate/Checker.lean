import PyVerify.Certificate.Gram

/-! # The certificate checker

Claims about an instrument, what they mean, and the program that accepts or rejects them.
-/

namespace PyVerify
open Lean.Grind
attribute [local instance] Ring.intCast

/-- A claim about the coefficient `j`, or about a combination. -/
inductive Claim where
  /-- A mask leaves it out. -/
  | masked (j : Nat)
  /-- It is in use, and never changes the data. -/
  | blind (j : Nat)
  /-- It has a signal. -/
  | responds (j : Nat)
  /-- It is in use, and its response is under the threshold in some frame. -/
  | silent (j : Nat)
  /-- It has this type. An upper bound needs a witness for each view and test, in their order. -/
  | typed (j : Nat) (type : Provenance) (witnesses : List Witness)
  /-- Its total error is over `least`, and at most `most`. -/
  | error (j : Nat) (least most : Rat) (below above : Witness)
  /-- This combination of coefficients in use is not zero, and never changes the data. -/
  | unseen (witness : Sparse)
  /-- This combination of coefficients that the analysis keeps barely changes the data. -/
  | faint (witness : Witness)

/-- What a claim means. -/
def Scene.Satisfies (S : Scene) : Claim → Prop
  | .masked j => j < S.size ∧ S.masked j = true
  | .blind j => j < S.size ∧ S.masked j = false ∧ ∀ (K : Type) [CommRing K] (scale : K),
      BlindTo (S.reference.measure scale) j
  | .responds j => j < S.size ∧ S.Signal j
  | .silent j => j < S.size ∧ S.masked j = false ∧ ¬ S.Responds j
  | .typed j type _ => j < S.size ∧ S.HasType j type
  | .error j least most _ _ => ¬ S.analysis.stepped.VarianceAtMost j (least * least) ∧
      S.analysis.stepped.VarianceAtMost j (most * most)
  | .unseen v => (∃ j < S.size, dense v j ≠ 0) ∧ (∀ entry ∈ v, S.masked entry.1 = false) ∧
      ∀ (K : Type) [CommRing K] (scale : K),
        BlindAlong (S.reference.measure scale) fun j => dense v j
  | .faint w => (∀ entry ∈ w.entries, (S.analysis.kept.column entry.1).entries ≠ []) ∧
      S.analysis.Faint w.state

/-- A scene, with what many claims share. The costly parts are made when a claim first needs
them. -/
structure Checker where
  scene : Scene
  responding : Array Bool
  signals : Array Bool
  analysis : Thunk Analysis
  gram : Thunk Gram
  losses : Thunk (List (View × Gram))

/-- The checker of a scene. -/
def Checker.of (S : Scene) : Checker :=
  let responding := tabulate S.size fun j => S.frames.all (·.responds j)
  let analysis := Thunk.mk fun _ => S.analysis
  { scene := S, responding, analysis
    signals := tabulate S.size fun j => !S.masked j && responding.getD j false &&
      S.clear S.reference j
    gram := .mk fun _ => .of analysis.get.kept analysis.get.reference.weight
    losses := .mk fun _ => analysis.get.losses.map fun view =>
      (view, .of analysis.get.kept view.weight) }

/-- Whether the witnesses, one for each test, show that the coefficient `j` passes them all. -/
def Analysis.passes (A : Analysis) (view : View) (G : Gram) (j : Nat) (witnesses : List Witness) :
    Bool :=
  A.tests.zipIdx.all fun (test, number) => (test.allowed.getD j none).all fun most =>
    G.provesAtMost (A.kept.inversion view.weight test.ridge).ridge j
      (most * (A.kept.column j).step ^ 2) (witnesses.getD number {})

/-- Whether the witness shows that it fails one. -/
def Analysis.fails (A : Analysis) (G : Gram) (j : Nat) (w : Witness) : Bool :=
  A.tests.any fun test => (test.allowed.getD j none).any fun most =>
    G.provesOver (A.kept.inversion A.reference.weight test.ridge).ridge j
      (most * (A.kept.column j).step ^ 2) w

/-- Whether the witness is a faint combination. -/
def Analysis.faint (A : Analysis) (G : Gram) (w : Witness) : Bool :=
  let (I, response) := (A.kept, slack * (G.apply w).2)
  let stepped k := response < (I.threshold * w.state k / (I.column k).step) ^ 2
  let hidden k := (A.floors.getD k {}).ridge * (w.state k / (I.column k).step) ^ 2
  G.fits w && ((List.range I.columns.size).any (stepped ·) ||
    response < sum I.columns.size (fun k => roundDown (response / fineness) (hidden k)) &&
      0 < response)

namespace Checker
variable (C : Checker)

/-- Whether the witnesses show that the coefficient `j` has this type. -/
def hasType (j : Nat) (witnesses : List Witness) : Provenance → Bool
  | .noSignal => !C.signals.getD j false
  | .confounded => C.signals.getD j false && C.analysis.get.fails C.gram.get j (witnesses.headD {})
  | .unverified =>
    let A := C.analysis.get
    C.signals.getD j false && !A.losses.isEmpty && A.passes A.reference C.gram.get j witnesses
  | .measured =>
    let A := C.analysis.get
    C.signals.getD j false && A.passes A.reference C.gram.get j witnesses &&
      C.losses.get.zipIdx.all fun ((view, G), number) => C.scene.clear view.exposure j &&
        A.passes view G j (witnesses.drop ((number + 1) * A.tests.length))

/-- Whether to accept a claim about a well-formed scene. -/
def accepts : Claim → Bool
  | .masked j => j < C.scene.size && C.scene.masked j
  | .blind j => j < C.scene.size && !C.scene.masked j &&
      (C.scene.reference.column j).entries.all (·.2 == 0)
  | .responds j => j < C.scene.size && C.signals.getD j false
  | .silent j => j < C.scene.size && !C.scene.masked j && !C.responding.getD j false
  | .typed j type witnesses => j < C.scene.size && C.hasType j witnesses type
  | .error j least most below above =>
    C.gram.get.provesOver C.analysis.get.stepped.ridge j (least * least) below &&
      C.gram.get.provesAtMost C.analysis.get.stepped.ridge j (most * most) above
  | .unseen v => rising 0 C.scene.size v && v.head?.any (·.2 != 0) && v.all (!C.scene.masked ·.1) &&
      (C.scene.reference.addProduct (.replicate C.scene.reference.sensors.size 0) v).all (· == 0)
  | .faint w =>
    w.entries.all (fun entry => !(C.analysis.get.kept.column entry.1).entries.isEmpty) &&
      C.analysis.get.faint C.gram.get w

end Checker
end PyVerify

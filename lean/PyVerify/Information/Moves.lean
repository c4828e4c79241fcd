import PyVerify.Basic.Sum

/-! # Markov chains on finitely many states

The specification of a sampler. Each move is in detailed balance with a law, so it leaves that law
invariant, and so does a sweep of such moves. A run that starts from the law then has an unbiased
average, however short it is.
-/

namespace PyVerify
variable {K : Type} [OrderedField K] {states : Nat} {p : Nat → K}

/-- A random move among the states `0, …, states - 1`. -/
structure Move (K : Type) [OrderedField K] (states : Nat) where
  /-- The chance of going from the first state to the second. -/
  chance : Nat → Nat → K
  nonneg : ∀ u < states, ∀ v < states, 0 ≤ chance u v
  unit : ∀ u < states, sum states (chance u) = 1

namespace Move
variable (T : Move K states)

/-- Detailed balance: under the law `p`, as much flows from one state to another as flows back. -/
abbrev Balances (p : Nat → K) : Prop :=
  ∀ u < states, ∀ v < states, p u * T.chance u v = p v * T.chance v u

/-- A state with the law `p` still has it after the move. -/
abbrev Keeps (p : Nat → K) : Prop :=
  ∀ v < states, sum states (fun u => p u * T.chance u v) = p v

/-- The move that goes nowhere. -/
def stay : Move K states where
  chance := identity
  nonneg := by grind [identity]
  unit u inside := by rw [sum_single inside (by grind [identity])]; grind [identity]

/-- One move, and then another. -/
def andThen (next : Move K states) : Move K states where
  chance u w := sum states fun v => T.chance u v * next.chance v w
  nonneg u hu w hw := sum_nonneg fun v hv => mul_nonneg (T.nonneg u hu v hv) (next.nonneg v hv w hw)
  unit u inside := by
    rw [sum_swap, ← T.unit u inside]
    exact sum_congr fun v hv => by rw [sum_scale, next.unit v hv]; grind

/-- The chance that Metropolis and Hastings accept the proposal of `v` from `u`. -/
def acceptance [DecidableLE K] (p : Nat → K) (u v : Nat) : K :=
  if p u * T.chance u v ≤ p v * T.chance v u then 1 else p v * T.chance v u / (p u * T.chance u v)

/-- The chance of accepting a proposal is between 0 and 1. -/
theorem acceptance_is_chance [DecidableLE K] (law : ∀ u < states, 0 ≤ p u) {u v : Nat}
    (hu : u < states) (hv : v < states) : 0 ≤ T.acceptance p u v ∧ T.acceptance p u v ≤ 1 := by
  have back := mul_nonneg (law v hv) (T.nonneg v hv u hu)
  unfold acceptance
  generalize p u * T.chance u v = forth, p v * T.chance v u = back at *
  split
  · grind
  · exact ⟨div_nonneg back (by grind), div_le_one back (by grind)⟩

/-- Propose by `T`, and stay unless the proposal is accepted. -/
def metropolis [DecidableLE K] (p : Nat → K) (law : ∀ u < states, 0 ≤ p u) : Move K states where
  chance u v := T.chance u v * T.acceptance p u v
    + identity u v * (1 - sum states fun w => T.chance u w * T.acceptance p u w)
  nonneg u hu v hv := by
    have := mul_nonneg (T.nonneg u hu v hv) (T.acceptance_is_chance law hu hv).1
    have := sum_mono (n := states) (f := fun w => T.chance u w * T.acceptance p u w)
      (g := T.chance u) fun w hw => by
        grind [mul_le_mul_left (T.nonneg u hu w hw) (T.acceptance_is_chance law hu hw).2]
    unfold identity
    split <;> grind [T.unit u hu]
  unit u inside := by
    rw [sum_add, sum_identity inside fun _ _ => rfl]
    grind

/-- The mean of `F` over the paths of so many moves from the state `u`, which a path leaves out. -/
def walk : Nat → Nat → (List Nat → K) → K
  | 0, _, F => F []
  | n + 1, u, F => sum states fun v => T.chance u v * walk n v fun path => F (v :: path)

/-- The mean over paths is affine. -/
theorem walk_affine (a b : K) (n : Nat) {u : Nat} (inside : u < states) (F : List Nat → K) :
    T.walk n u (fun path => a + b * F path) = a + b * T.walk n u F := by
  induction n generalizing u F with
  | zero => rfl
  | succ n ih =>
    rw [walk, walk, sum_linear (f := T.chance u)
      (g := fun v => T.chance u v * T.walk n v fun path => F (v :: path)) a b
      fun v hv => by rw [ih hv]; grind, T.unit u inside]
    grind

/-- A constant factor moves out of the mean over paths. -/
theorem walk_scale (b : K) (n : Nat) {u : Nat} (inside : u < states) {F G : List Nat → K}
    (scaled : ∀ path, G path = b * F path) : T.walk n u G = b * T.walk n u F := by
  rw [show G = fun path => 0 + b * F path by grind, T.walk_affine _ _ _ inside]
  grind

/-- From an invariant law, the first move of a path changes no mean. -/
theorem Keeps.skip {T : Move K states} (keeps : T.Keeps p) (n : Nat) (F : List Nat → K) :
    sum states (fun u => p u * T.walk (n + 1) u F)
      = sum states fun v => p v * T.walk n v fun path => F (v :: path) := by
  simp only [walk]
  rw [sum_transpose]
  exact sum_congr fun v inside => by rw [keeps v inside]

end Move

/-- The moves, one after another. -/
def sweep (moves : List (Move K states)) : Move K states := moves.foldr .andThen .stay

/-- The average of `f` over the `kept` states of a path that follow the first `burn`. -/
def runAverage (burn kept : Nat) (f : Nat → K) (path : List Nat) : K :=
  total f (path.drop burn) / sum kept fun _ => 1

/-- **Metropolis moves are in detailed balance.** Accepting any proposal with the chance
min(1, p(v) q(v, u) / (p(u) q(u, v))) gives a move in detailed balance with p. -/
theorem metropolis_is_balanced [DecidableLE K] (proposal : Move K states)
    (law : ∀ u < states, 0 ≤ p u) : (proposal.metropolis p law).Balances p := by
  intro u hu v hv
  by_cases same : u = v
  · rw [same]
  have forth := mul_nonneg (law u hu) (proposal.nonneg u hu v hv)
  have back := mul_nonneg (law v hv) (proposal.nonneg v hv u hu)
  suffices p u * proposal.chance u v * proposal.acceptance p u v
      = p v * proposal.chance v u * proposal.acceptance p v u by
    simp only [Move.metropolis, identity, same, Ne.symm same, if_false]
    grind
  unfold Move.acceptance
  generalize p u * proposal.chance u v = forth, p v * proposal.chance v u = back at *
  split <;> split <;> grind

/-- **Detailed balance keeps the posterior.** If each move of a sweep is in detailed balance with a
law, the sweep leaves that law invariant. -/
theorem balanced_sweep_keeps_law {moves : List (Move K states)}
    (balanced : ∀ T ∈ moves, T.Balances p) : (sweep moves).Keeps p := by
  induction moves with
  | nil =>
    intro v inside
    show sum states (fun u => p u * identity u v) = p v
    rw [sum_single inside (by grind [identity])]
    grind [identity]
  | cons T rest ih =>
    intro w inside
    rw [← ih (by grind) w inside]
    refine (sum_transpose states states T.chance p _).trans (sum_congr fun v hv => ?_)
    rw [sum_congr fun u hu => balanced T (by simp) u hu v hv, sum_scale, T.unit v hv]
    grind [sweep]

/-- A run that starts from an invariant law has an unbiased average, after any burn-in. -/
theorem run_average_is_unbiased {T : Move K states} (keeps : T.Keeps p) (burn : Nat) {kept : Nat}
    (some : 0 < kept) (f : Nat → K) :
    sum states (fun u => p u * T.walk (kept + burn) u (runAverage burn kept f))
      = sum states fun u => p u * f u := by
  induction burn with
  | succ burn ih => rw [← Nat.add_assoc, keeps.skip]; exact ih
  | zero =>
    have tally n : sum states (fun u => p u * T.walk n u (total f))
        = sum n (fun _ => 1) * sum states fun u => p u * f u := by
      induction n with
      | zero => rw [sum_eq_zero (by grind [Move.walk, total])]; grind [sum]
      | succ n ih =>
        rw [keeps.skip, sum_linear (f := fun u => p u * f u)
          (g := fun u => p u * T.walk n u (total f)) 1 1 fun v hv => by
            rw [show (fun path => total f (v :: path)) = fun path => f v + 1 * total f path by
              grind [total], T.walk_affine _ _ _ hv]
            grind, ih, sum]
        grind
    have count : sum kept (fun _ => (1 : K)) ≠ 0 := by
      obtain ⟨n, rfl⟩ := Nat.exists_eq_add_one.mpr some
      grind [sum, sum_nonneg (n := n) (f := fun _ => (1 : K)) (by grind)]
    rw [sum_congr (g := fun u => (sum kept fun _ => 1)⁻¹ * (p u * T.walk kept u (total f)))
      fun u hu => by
        rw [T.walk_scale (sum kept fun _ => 1)⁻¹ _ hu (F := total f) (by grind [runAverage])]
        grind, sum_scale, tally]
    grind

end PyVerify

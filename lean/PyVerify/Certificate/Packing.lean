import PyVerify.Certificate.Sparse

/-! # Fast products with an integer matrix

Each operation on a big integer allocates memory, which costs more than its arithmetic. So a row is
packed into one integer, with its entries as the digits. A weighted sum of rows then takes one
multiplication for each row, and its digits are the answer as long as none overflows.
-/

namespace PyVerify

/-- The integer whose digits are `f start`, `f (start + 1)`, …, each of `width` bits and a sign. -/
def pack (width : Nat) (f : Nat → Int) (start : Nat) : Nat → Int
  | 0 => 0
  | count + 1 => f start + pack width f (start + 1) count <<< (width + 1)

/-- The first digits of an integer. -/
def unpack (width : Nat) (packed : Int) : Nat → List Int
  | 0 => []
  | count + 1 =>
    let rest := (packed + 2 ^ width) >>> (width + 1)
    (packed - rest <<< (width + 1)) :: unpack width rest count

/-- Digits that fit their width come back as they were packed. -/
theorem unpack_pack {width start count : Nat} {f : Nat → Int}
    (fit : ∀ k < start + count, (f k).natAbs < 2 ^ width) :
    unpack width (pack width f start count) count = (List.range' start count).map f := by
  induction count generalizing start with
  | zero => rfl
  | succ count ih =>
    have small : ((f start).natAbs : Int) < 2 ^ width := by exact_mod_cast fit start (by omega)
    have rest (higher : Int) :
        (f start + higher <<< (width + 1) + 2 ^ width) >>> (width + 1) = higher := by
      rw [Int.shiftRight_eq_div_pow, Int.shiftLeft_eq, Int.natCast_pow, Int.add_right_comm]
      show (_ + higher * (2 : Int) ^ (width + 1)) / 2 ^ (width + 1) = _
      rw [Int.add_mul_ediv_right _ _ (by omega), Int.ediv_eq_zero_of_lt (by omega) (by omega),
        Int.zero_add]
    simp only [unpack, pack, rest, Int.add_sub_cancel, List.range'_succ, List.map_cons]
    rw [ih (start := start + 1) fun k inside => fit k (by omega)]

/-- A weighted sum of packed rows is the packed weighted sum. -/
theorem pack_sum (width rows start count : Nat) (v : Nat → Int) (M : Nat → Nat → Int) :
    sum rows (fun i => v i * pack width (M i) start count)
      = pack width (fun k => sum rows fun i => v i * M i k) start count := by
  induction count generalizing start with
  | zero => exact sum_eq_zero (by simp [pack])
  | succ count ih =>
    simp only [pack, ← ih, Int.shiftLeft_eq]
    rw [sum_linear (f := fun i => v i * M i start)
      (g := fun i => v i * pack width (M i) (start + 1) count) 1 (2 ^ (width + 1)) (by grind)]
    grind

/-- The sum of the sizes of a vector's entries. -/
def norm (v : Sparse) : Nat := (v.map (·.2.natAbs)).sum

/-- A product is at most the vector's norm times the largest factor. -/
theorem dot_le {start size most : Nat} {v : Sparse} {f : Nat → Int}
    (ordered : rising start size v = true) (bounded : ∀ i < size, (f i).natAbs ≤ most)
    (reached : Int) : (dot f reached v).natAbs ≤ reached.natAbs + norm v * most := by
  induction v generalizing start reached with
  | nil => simp [dot]
  | cons entry rest ih =>
    have term : (entry.2 * f entry.1).natAbs ≤ entry.2.natAbs * most :=
      Int.natAbs_mul _ _ ▸ Nat.mul_le_mul_left _ (bounded _ (by grind [rising]))
    refine Nat.le_trans (ih (start := entry.1 + 1) (by grind [rising]) _) ?_
    simp only [norm, List.map_cons, List.sum_cons, Nat.add_mul]
    split <;> omega

/-- A matrix with its rows packed. -/
structure Packed where
  size : Nat
  matrix : Nat → Nat → Int
  /-- No entry is larger, if `bounded`. -/
  most : Nat
  bounded : Bool
  width : Nat
  rows : Array Int

/-- Pack a matrix, with room for vectors whose norm is up to `room`. -/
def Packed.of (count size : Nat) (matrix : Nat → Nat → Int) (room : Nat) : Packed :=
  let (rows, columns) := (List.range count, List.range size)
  let most := rows.foldl (init := 0) fun most i =>
    columns.foldl (fun most k => max most (matrix i k).natAbs) most
  let width := (most * room).log2 + 1
  { size, matrix, most, width
    bounded := rows.all fun i => columns.all fun k => (matrix i k).natAbs ≤ most
    rows := tabulate count fun i => pack width (matrix i) 0 size }

/-- `Σᵢ vᵢ Mᵢₖ` for each `k`. A vector that is too large takes the slow way. -/
def Packed.combine (P : Packed) (v : Sparse) : Array Int :=
  if P.bounded && norm v * P.most < 2 ^ P.width then
    (unpack P.width (dot (P.rows.getD · 0) 0 v) P.size).toArray
  else tabulate P.size fun k => dot (P.matrix · k) 0 v

/-- The product through packed rows is the plain one. -/
theorem Packed.combine_get {count size room k : Nat} {M : Nat → Nat → Int} {v : Sparse}
    (ordered : rising 0 count v = true) (inside : k < size) :
    ((of count size M room).combine v).getD k 0 = sum count fun i => dense v i * M i k := by
  have plain k : dot (M · k) 0 v = sum count fun i => dense v i * M i k := by
    rw [dot_eq ordered, Int.zero_add]
  rw [combine]
  split
  next fits =>
    have rows : ∀ i < count, dense v i * (of count size M room).rows.getD i 0
        = dense v i * pack (of count size M room).width (M i) 0 size :=
      fun i within => congrArg _ (tabulate_get _ within 0)
    rw [Bool.and_eq_true, decide_eq_true_eq] at fits
    have bounded : ∀ i < count, ∀ k < size, (M i k).natAbs ≤ (of count size M room).most :=
      fun i hi k hk => of_decide_eq_true <| List.all_eq_true.mp
        (List.all_eq_true.mp fits.1 i (List.mem_range.mpr hi)) k (List.mem_range.mpr hk)
    rw [dot_eq ordered, Int.zero_add, sum_congr rows, pack_sum,
      show (of count size M room).size = size from rfl, unpack_pack]
    · simp [inside]
    · intro k within
      have := dot_le ordered (fun i hi => bounded i hi k (by omega)) 0
      rw [← plain]
      omega
  next => exact (tabulate_get _ inside 0).trans (plain k)

end PyVerify

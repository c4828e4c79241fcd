import PyVerify.Basic.Order
import PyVerify.Basic.Sum
import PyVerify.Basic.Derivative
import PyVerify.Basic.Expectation
import PyVerify.Observability.Provenance
import PyVerify.Observability.Measurement
import PyVerify.Observability.EarlyExit
import PyVerify.Observability.Resolution
import PyVerify.Information.Score
import PyVerify.Information.Ceiling
import PyVerify.Information.FiniteShifts
import PyVerify.Information.Processing
import PyVerify.Information.Excess
import PyVerify.Information.Latent
import PyVerify.Information.Moves
import PyVerify.Information.Chains
import PyVerify.Information.Envelope
import PyVerify.Information.Ordering
import PyVerify.Certificate.Sparse
import PyVerify.Certificate.Packing
import PyVerify.Certificate.Rounding
import PyVerify.Certificate.Instrument
import PyVerify.Certificate.Specification
import PyVerify.Certificate.Setup
import PyVerify.Certificate.Types
import PyVerify.Certificate.Gram
import PyVerify.Certificate.Checker
import PyVerify.Certificate.Soundness
import PyVerify.Certificate.Parse
import PyVerify.Models.Lattice
import PyVerify.Models.Blend
import PyVerify.Models.Examples
import PyVerify.Models.Instruments
import PyVerify.Refutations

/-! # The theorems behind pyverify

`pyverify prove` lists the theorems of these modules, in this order, by their docstrings. A
docstring that opens with a title in bold marks a headline theorem.
-/

"""Lower bounds on η from maps alone.

A *rung* is a translation-equivariant field g(x) of the whitened map. With f = t̂ ⋆ g at any
position, η ≥ 2E[t̂·∇f] − E[f²], and each map tests the source at all its positions.
"""

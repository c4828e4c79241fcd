"""Values that a separate script computed from the models' definitions, good to 0.5%.

The models' parameters, and η for `confusion-beam`, are K. Basu's (arXiv:2609.10475).
"""

# model, template, σ_MF, η, well-inferable bound, complete-data bound
REFERENCE = [
    ("white", "extended", 0.12107, 1, None, None),
    ("white", "compact", 7.5263, 1, None, None),
    ("red", "extended", 0.7495, 1, None, None),
    ("red", "compact", 0.59333, 1, None, None),
    ("red-white", "extended", 0.86304, 1, None, None),
    ("red-white", "compact", 12.586, 1, None, None),
    ("anisotropic", "extended", 0.81148, 1, None, None),
    ("anisotropic", "compact", 0.65191, 1, None, None),
    ("tilt", "extended", 1.3322, 9.336, 9.422, None),
    ("tilt", "compact", 6.9402, 1.6635, 1.666, None),
    ("tilt-slope", "extended", 1.316, 8.554, 8.616, None),
    ("tilt-slope", "compact", 6.8963, 1.6098, 1.6114, None),
    ("tilt-amplitude", "extended", 0.75903, 1.1164, 1.1168, None),
    ("tilt-amplitude", "compact", 0.60088, 1.1164, 1.1168, None),
    ("orientation", "extended", 0.98406, 1.1269, 1.1275, None),
    ("orientation", "compact", 14.626, 1.1608, 1.1619, None),
    ("pca-leakage", "extended", 1.7839, 2.238, 2.242, 5.59),
    ("pca-leakage", "compact", 4.3494, 1.1083, 1.1087, 1.357),
    ("crossings", "extended", 0.82314, None, None, 1.0616),
    ("crossings", "compact", 8.5896, None, None, 1.0789),
    ("crossings-positive", "extended", 0.80015, None, None, 1.0125),
    ("crossings-positive", "compact", 8.0488, None, None, 1.0159),
    ("glitches", "extended", 0.92582, None, None, 1.0444),
    ("glitches", "compact", 12.337, None, None, 1.0541),
    ("row-median", "extended", 0.95071, 1, None, None),
    ("row-median", "compact", 13.819, 1, None, None),
    ("confusion", "extended", 5.547, None, None, 201.89),
    ("confusion", "compact", 156.8, None, None, 41.747),
    ("confusion-beam", "extended", 6.1856, 3.5688, None, 5),
    ("confusion-beam", "compact", 54.265, 3.5688, None, 5),
]

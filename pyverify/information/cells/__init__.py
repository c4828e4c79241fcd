"""A cell is the ceiling for one noise and one template, by every method that fits the noise."""

from pyverify.information.cells.choice import dense_cell, map_cells, model_cells
from pyverify.information.cells.draft import Options

__all__ = ["Options", "dense_cell", "map_cells", "model_cells"]

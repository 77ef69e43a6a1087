"""`cotlen gpu`: the most valuable GPU work that a results directory still lacks, within a time limit."""

from cotlen.gpu.items import compute_figure_1a

__all__ = ["compute_figure_1a"]

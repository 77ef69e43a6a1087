# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Figure 1a at the paper's size
#
# This notebook trains the paper's 6-layer GPT-2 on sums of up to 80 operators, once for each seed, and tests it at
# every step size. `cotlen gpu` executes it with papermill.

# %% tags=["parameters"]
profile = "gpu"  # "paper" uses the paper's recipe; "smoke" rehearses on a CPU
parts = None  # a directory that keeps each run's table

# %%
from pathlib import Path

from cotlen.book import display_figure, summaries
from cotlen.gpu import compute_figure_1a
from cotlen.plots import plot_accuracy_by_difficulty

result = compute_figure_1a(profile, parts and Path(parts))
model = result.runs[0]["model"]
display_figure(
    plot_accuracy_by_difficulty(result.cells(model)),
    caption=f"The {model} model. {result.describe_method(model)}",
    alt="Accuracy against the number of steps, one curve for each difficulty.",
)
summaries.display_findings(result.findings())

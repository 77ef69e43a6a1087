"""The paper's model of accuracy against chain length (Section 4 and Appendix I), with its errata corrected.

The symbols are the paper's: a task of `T` operators is solved in `N` steps by a model whose reasoning
boundary is `M`, from a family trained on up to `C` operators. Arguments are scalars or arrays that
broadcast together, and scalar arguments give Python scalars.
"""

from typing import TYPE_CHECKING

from cotlen.theory.bandit import (
    compute_policy_gradient,
    integrate_gradient_flow,
    run_gradient_ascent,
    run_reinforce,
    solve_replicator,
)
from cotlen.theory.chain import accuracy, compute_chain_accuracy, compute_log_accuracy
from cotlen.theory.general_errors import EXPONENTIAL, LINEAR, POWER, ErrorLaw, compute_general_error_bound
from cotlen.theory.optimum import best_integer_length, best_step_size, optimal_length
from cotlen.theory.random_errors import (
    compute_beta_moment,
    compute_beta_moment_bound,
    compute_holder_bound,
    compute_random_error_bound,
)
from cotlen.utils.lazy import create_lazy_exports

if TYPE_CHECKING:
    from cotlen.theory import laws, printed, reference, step_errors
    from cotlen.theory.explorer import render_explorer
    from cotlen.theory.penalty import compute_penalized_length, derive_expected_reward, derive_reward_slope
    from cotlen.theory.statements import check_statements
    from cotlen.theory.symbolic import assert_agrees, assert_identical, format_equation

__all__ = [
    "EXPONENTIAL",
    "LINEAR",
    "POWER",
    "ErrorLaw",
    "accuracy",
    "assert_agrees",
    "assert_identical",
    "best_integer_length",
    "best_step_size",
    "check_statements",
    "compute_beta_moment",
    "compute_beta_moment_bound",
    "compute_chain_accuracy",
    "compute_general_error_bound",
    "compute_holder_bound",
    "compute_log_accuracy",
    "compute_penalized_length",
    "compute_policy_gradient",
    "compute_random_error_bound",
    "derive_expected_reward",
    "derive_reward_slope",
    "format_equation",
    "integrate_gradient_flow",
    "laws",
    "optimal_length",
    "printed",
    "reference",
    "render_explorer",
    "run_gradient_ascent",
    "run_reinforce",
    "solve_replicator",
    "step_errors",
]

# These are imported on first use, because they load sympy, mpmath or polars, or only the book needs them.
__getattr__, __dir__ = create_lazy_exports(
    __name__,
    {
        "assert_agrees": "symbolic",
        "assert_identical": "symbolic",
        "check_statements": "statements",
        "compute_penalized_length": "penalty",
        "derive_expected_reward": "penalty",
        "derive_reward_slope": "penalty",
        "format_equation": "symbolic",
        "render_explorer": "explorer",
    },
    submodules=("laws", "printed", "reference", "step_errors"),
)

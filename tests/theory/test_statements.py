import numpy as np
import pytest

from cotlen import theory
from cotlen.theory import printed, statements


def test_each_statement_gets_its_verdict():
    findings = statements.check_statements()
    assert {finding.id: finding.verdict for finding in findings} == {
        "prop-4.1": "reproduced",
        "thm-4.2": "corrected",
        "cor-4.3": "reproduced",
        "cor-4.4": "corrected",
        "thm-i.3": "corrected",
        "cor-i.4": "corrected",
        "cor-i.5": "corrected",
        "thm-i.6": "corrected",
        "lemma-j.1": "reproduced",
        "lemma-j.2": "reproduced",
    }
    assert all(finding.measure and finding.scale and np.isfinite(finding.estimate) for finding in findings)


def test_only_corrected_statements_have_a_fault():
    rows = statements.check_statements()
    assert {row.id: row.fault for row in rows if row.fault} == {
        "thm-4.2": "misprint",
        "cor-4.4": "tie",
        "thm-i.3": "substantive error",
        "cor-i.4": "ambiguity",
        "cor-i.5": "ambiguity",
        "thm-i.6": "substantive error",
    }
    assert all(bool(row.reason) == (row.verdict == "corrected") for row in rows)


def scale_function(function, factor):
    return lambda *args, **kwargs: factor * function(*args, **kwargs)


@pytest.mark.parametrize(
    ("check", "name", "replacement"),
    [
        (
            "check_proposition_4_1",
            "compute_chain_accuracy",
            lambda N, T, sigma, E: ((1 - sigma) * (1 - E)) ** N,
        ),
        ("check_theorem_4_2", "optimal_length", scale_function(theory.optimal_length, 1.0001)),
        ("check_corollary_4_3", "_DIFFICULTY_RATIOS", np.linspace(0.001, 0.98, 900)),
        ("check_corollary_4_3", "best_step_size", scale_function(theory.best_step_size, -1)),
        (
            "check_corollary_4_4",
            "run_gradient_ascent",
            lambda rewards, **k: theory.run_gradient_ascent(1 - rewards, **k),
        ),
        (
            "check_theorem_i_3",
            "compute_general_error_bound",
            scale_function(theory.compute_general_error_bound, 10),
        ),
        (
            "check_corollary_i_4",
            "compute_general_error_bound",
            scale_function(theory.compute_general_error_bound, -1),
        ),
        (
            "check_corollary_i_5",
            "compute_general_error_bound",
            scale_function(theory.compute_general_error_bound, -1),
        ),
        (
            "check_theorem_i_6",
            "compute_random_error_bound",
            scale_function(theory.compute_random_error_bound, 0.8),
        ),
        ("check_theorem_i_6", "compute_holder_bound", theory.compute_random_error_bound),
        ("check_lemma_j_1", "_DIFFICULTY_RATIOS", np.linspace(0.001, 0.97, 900)),
        ("check_lemma_j_2", "compute_beta_moment_bound", lambda n, a, b: (b / (a + b)) ** n),
    ],
)
def test_a_false_statement_is_not_reproduced(monkeypatch, check, name, replacement):
    monkeypatch.setattr(statements, name, replacement)
    assert getattr(statements, check)().verdict == "not reproduced"


@pytest.mark.parametrize(
    ("check", "name", "replacement"),
    [
        ("check_theorem_4_2", "compute_printed_length", printed.compute_lambert_length),
        (
            "check_theorem_i_3",
            "compute_general_error_bound",
            scale_function(theory.compute_general_error_bound, 0.1),
        ),
        ("check_corollary_i_4", "POWER", theory.EXPONENTIAL),
    ],
)
def test_a_statement_with_no_counterexample_is_not_called_corrected(monkeypatch, check, name, replacement):
    monkeypatch.setattr(statements, name, replacement)
    assert getattr(statements, check)().verdict == "reproduced"


def test_printed_optimum_is_complex():
    assert printed.compute_printed_length(M=6, T=24, C=80) == pytest.approx(2.775 - 2.581j, abs=1e-3)

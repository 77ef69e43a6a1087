"""The reward for a program: its problem's tests, run in a sandbox and compared with the expected values outside it."""

from cotlen.rl.sandbox.bubblewrap import Limits, run_program

__all__ = ["Limits", "run_program"]

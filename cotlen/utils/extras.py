"""The package's optional dependencies, and the command that installs them."""

_MODULES_BY_EXTRA = {
    "train": ("torch", "transformers", "safetensors", "tokenizers", "psutil"),
    "sample": ("openai", "datasets"),
    "slurm": ("submitit",),
    "vllm": ("vllm",),
    "notebook": ("IPython", "sympy"),
    "book": ("hatchling", "ipykernel", "jupyter_book", "jupytext", "nbformat", "papermill", "pybtex", "yaml"),
}
_INCLUDED_EXTRAS = {"sample": ("train",), "book": ("notebook", "train")}  # for the commands of these names


def format_install_command(extra: str) -> str:
    """Return the command that adds `extra` to the installed cotlen, whether it came from a clone or a wheel.

    The installed version satisfies the requirement, so pip fetches only its dependencies.
    """
    from importlib.metadata import distributions  # slow to import, and every command imports this module

    installed = next(iter(distributions(name="cotlen")), None)
    return f'pip install "cotlen[{extra}]=={installed.version}"' if installed else f'pip install ".[{extra}]"'


def describe_missing_module(error: ModuleNotFoundError, command: str = "") -> str | None:
    """Return how to install the module of `error`, or None if no extra has it.

    If the subcommand `command` has an extra that includes the module, that one is named, so one install suffices.
    """
    module = (error.name or "").partition(".")[0]
    extra = next((extra for extra, modules in _MODULES_BY_EXTRA.items() if module in modules), None)
    if extra is None:
        return None
    if extra in _INCLUDED_EXTRAS.get(command, ()):
        extra = command
    return f"{module} is not installed. Run: {format_install_command(extra)}"

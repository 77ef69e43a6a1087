"""`cotlen doctor`: environment checks."""

from cotlen.cli.options import AsJson
from cotlen.cli.output import print_json, print_table


def doctor(as_json: AsJson = False) -> None:
    """Report the available features and each profile's estimated duration. It trains for a few seconds."""
    from cotlen.doctor import run_checks

    rows = run_checks()
    if as_json:
        print_json(rows)
    else:
        print_table([row | {"ready": "yes" if row["ready"] else "no"} for row in rows])

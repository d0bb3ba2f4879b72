"""16-bit images that are stored as their high bytes. A few may be dark, but not many."""

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import TfrecError

DIM, BRIGHT = "16-bit images of low values", "16-bit images of high values"
_ENOUGH, _MOST_DIM = 100, 0.1


def refuse_lost_depth(report: Report, *, is_final: bool) -> None:
    dim, bright = report.tally[DIM], report.tally[BRIGHT]
    are_many = dim > bright or dim > max(1, (dim + bright) * _MOST_DIM)
    if are_many and (is_final or (dim >= _ENOUGH and not bright)):
        raise TfrecError(
            f"{dim:,} of {dim + bright:,} 16-bit images use 14 bits at most, and would be nearly "
            "black in 8 bits; --encoding raw --dtype uint16 keeps their values, as does "
            "--encoding png --color keep"
        )

"""The checks of what records hold, which `verify`, `--drop` and `inspect --html` share.

A worker checks each record alone (`record`), and writes a few bytes about it into a `ledger`. The
parent joins the ledgers into a `census`, and judges what takes all records to see: `featurelayout`
and `classnames` judge the `marks` that records bear, `twins` and `near` find pairs of records, and
`quality` finds poor pictures.
"""

"""The check of a reading before it is written, for every kind of source.

Each stop offers ways past it. `--from` says that a reading is meant, and ends all doubts but
those about the masks' values.
"""

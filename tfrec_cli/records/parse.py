"""Parsing one payload of any size."""

from tfrec_cli.records.example import LARGE_PAYLOAD, Example, parse_message


def parse(payload: bytes) -> Example | None:
    """An Example or a SequenceExample, or None if it is neither."""
    if len(payload) < LARGE_PAYLOAD:
        return parse_message(payload)
    from tfrec_cli.records.block import RecordBlock

    return RecordBlock.of_payloads([payload]).example(0)

"""How running work speaks to whoever started it."""


class Listener:
    """Collects notes and ignores progress. The command line overrides this to print both."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        self.notes.append(text)

    def begin(self, activity: str, total: int, unit: str) -> None:
        """A stage of `total` units starts."""

    def advance(self, done: int) -> None:
        """`done` more units of the current stage are finished."""

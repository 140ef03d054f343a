"""The one exception that reaches users as a message."""


class UsageError(Exception):
    """Wrong usage, configuration or input: a one-line cause, and what to do next."""

    def __init__(self, cause: str, next_step: str = "") -> None:
        super().__init__(cause)
        self.next_step = next_step

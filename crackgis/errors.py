"""The errors that a user can put right."""


class InputError(Exception):
    """A mistake in the inputs or options. The message names the file, the cause and the remedy."""


class UnusableFile(InputError):
    """One file that cannot be used. A survey skips it and goes on."""

    def __init__(self, path: object, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"

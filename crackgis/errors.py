"""Defines the errors that a user can put right."""

from collections.abc import Iterator
from contextlib import contextmanager

from crackgis.files import is_held, longest_path


class InputError(Exception):
    """Signals a mistake in the inputs or options. The message names the file, the cause and the remedy."""

    def __init__(self, *words: object, option: str | None = None) -> None:
        super().__init__(*words)
        self.option = option  # the one to put right, without its dashes, so that the plugin can point at it


class NothingInCommon(InputError):
    """Signals that two surveys cannot be compared."""


class AnotherSurvey(InputError):
    """The output holds someone's work on another survey, which overwriting it would destroy."""


class NoBlock(InputError):
    """Signals that photos with no fixes cannot be tied into any block, so that each needs a scale of its own."""

    def __init__(self, *words: object, option: str | None = "scale-bars") -> None:
        super().__init__(*words, option=option)


class NoTorch(InputError):
    """Signals that the work needs the extra `crackgis[torch]`."""


class UnusableFile(InputError):
    """Signals that one file cannot be used. A survey skips it and goes on."""

    def __init__(self, path: object, reason: str, option: str | None = None) -> None:
        super().__init__(path, reason, option=option)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def flag_of(option: str) -> str:
    """Returns an option's name as the command line writes it."""
    return "--" + option.replace("_", "-")


def too_long(path: object, excess: float) -> InputError:
    """Returns the error for a path that is too long for Windows, or whose drafts would be."""
    return InputError(
        f"{path}: the path is too long for Windows. Shorten the name or its folders by {excess:.0f} characters, or "
        "have long paths switched on in Windows.",
        option="output",
    )


@contextmanager
def file_errors_explained(output: object) -> Iterator[None]:
    """Turns an `OSError` into an `InputError` that names its file, or else `output`."""
    try:
        yield
    except OSError as error:
        if isinstance(error, PermissionError) and is_held(path := str(error.filename or output)):
            raise InputError(
                f"{path} is open in another program, such as QGIS or Excel. Close it there, then run the same command "
                "again."
            ) from error
        if (excess := len(str(error.filename)) - longest_path()) > 0:
            raise too_long(error.filename, excess) from error
        raise InputError(
            f"{error.filename or output}: {str(error.strerror or error.__cause__ or error).rstrip('.')}. "
            "Check that the folder can be written to and that the disk has room, then run the same command again.",
            option="output",
        ) from error

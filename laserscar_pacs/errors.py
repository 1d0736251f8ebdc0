"""The errors that a user is meant to read. Their text never holds patient data."""


class LaserscarError(Exception):
    """The base of every error. The command line prints its message and exits with `exit_code`."""

    exit_code = 1


class InputError(LaserscarError):
    """The user gave something unusable: a path, an option, a labels file."""

    exit_code = 2


class SettingsError(InputError):
    """The configuration file or a LASERSCAR_* variable is wrong."""


class BundleError(LaserscarError):
    """A model bundle is missing, damaged or of an unknown format."""


class DeviceError(LaserscarError):
    """The processor or GPU failed. This says nothing about the image in hand."""


class StorageError(LaserscarError):
    """A folder or a stored file cannot be read or written."""


class DatabaseError(LaserscarError):
    """The database is unreachable, or its schema is not this release's."""


class NetworkError(LaserscarError):
    """A port cannot be opened, or a peer cannot be reached."""


class RefusedObjectError(LaserscarError):
    """A received object cannot be filed, and sending it again will not help."""


class RetrievalError(NetworkError):
    """An archive did not hand over one study. It may hand over the next."""


class ConflictError(InputError):
    """What a person was looking at has changed since."""


class TooManyAttemptsError(LaserscarError):
    """A name or an address has given too many wrong passwords."""

"""The refusals. Each message names the cause and the way out."""


class Error(Exception):
    """Base of everything that co2_opinf refuses to do."""


class SettingError(Error, ValueError):
    """An argument is malformed, past a limit, or does not suit the data."""


class DataError(Error, ValueError):
    """The data cannot be read, or is not a field that can be modelled."""


class DownloadError(Error):
    """The OCO-2 record could not be fetched."""


class DivergenceError(Error):
    """An iteration or a model's integration did not stay under control."""


class ModelFileError(Error):
    """A file is not a model that this version can load."""


class OutputError(Error):
    """A result cannot be written where it was asked for."""

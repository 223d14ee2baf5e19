"""Read and write a `Model`, without importing scikit-learn or pandas."""

from fastnb.model_file import container
from fastnb.model_file.checks import InvalidModelFileError, UnsupportedVersionError
from fastnb.model_file.container import File
from fastnb.model_file.manifest import Contents, decode_model, encode_model


def write_model(contents: Contents, path: File) -> None:
    """Write a model file. A path is replaced atomically."""
    try:
        members = encode_model(contents)
        decode_model(members)  # never replace a valid file with one that would not load
    except InvalidModelFileError as error:
        raise ValueError(f"The model cannot be saved: {error}.") from None
    container.write(path, members)


def read_model(path: File) -> Contents:
    """Read and validate a model file."""
    name = container.describe_file(path)
    try:
        return decode_model(container.read(path))
    except UnsupportedVersionError as error:
        raise ValueError(f"{name} is newer than this release reads: {error}.") from None
    except InvalidModelFileError as error:
        raise ValueError(f"{name} is inconsistent: {error}.") from None

"""SageMaker and MLflow bundle a model with other files. Say which one to pass."""

import io
import re
import tarfile
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from xgb2sql.common.errors import Xgb2SqlError

MODEL_NAME = re.compile(r"(.*/)?(xgboost-model|model\.(xgb|bst|ubj|json|bin|pkl))")
SEARCHED_BYTES = 2**26  # of an archive, once unpacked


def refuse_folder(path: Path, known: Sequence[Path]) -> None:
    """`known` are the files in it that are sure to be models."""
    files = sorted(path.glob("*")) + sorted(path.glob("*/model.*"))
    if inside := known[0] if known else _model_among(file.as_posix() for file in files):
        raise Xgb2SqlError(f"{path} is a folder. Give the model inside it: {inside}")


def refuse_archive(data: bytes, origin: str) -> None:
    names = []
    with suppress(zlib.error, tarfile.TarError):
        start = zlib.decompressobj(wbits=31).decompress(data, SEARCHED_BYTES)
        with tarfile.open(fileobj=io.BytesIO(start), mode="r:") as archive:
            for member in archive:
                names.append(member.name)
    if inside := _model_among(names):
        raise Xgb2SqlError(
            f"{origin} is an archive. Unpack it with tar -xzf, and give the model inside: {inside}"
        )


def _model_among(names: Iterable[str]) -> str | None:
    return next((name for name in names if MODEL_NAME.fullmatch(name)), None)

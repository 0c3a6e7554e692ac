"""Reading JSON that people may have saved again in an editor."""

import json
from pathlib import Path
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.files import read_bytes

# What code raises when it is given a document that lacks the expected shape.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


def read_json(path: Path) -> Any:
    return parse_json(as_text(read_bytes(path), str(path)), str(path))


def as_text(data: bytes, origin: str) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise Xgb2SqlError(
            f"{origin} is not UTF-8 text (see byte {error.start:,}). If it is the right file, "
            "save it as UTF-8."
        ) from None


def parse_json(text: str, origin: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise Xgb2SqlError(
            f"{origin} is cut off or is not valid JSON (line {error.lineno}, column "
            f"{error.colno}: {error.msg.removesuffix(' at')}). Mend it there, or save it again."
        ) from None
    except RecursionError:
        raise Xgb2SqlError(f"{origin} is nested too deeply to be read. Check the path.") from None

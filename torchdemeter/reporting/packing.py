"""Data as a page holds them: compressed, and in base 64, where no label can end the element around them."""

import base64
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import pandas as pd

_CHART_DECIMALS = 6
_THREADS = 3  # compressing leaves the interpreter free
_GZIP = 31  # zlib's `wbits` for that format


def packed(data: str | bytes, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> str:
    compressor = zlib.compressobj(level=3, wbits=_GZIP, strategy=strategy)
    raw = data.encode() if isinstance(data, str) else data
    return base64.b64encode(compressor.compress(raw) + compressor.flush()).decode()


def packed_json(value: Any) -> str:
    """`value` may hold dataclasses and arrays."""

    def plain(item: Any) -> Any:
        if is_dataclass(item):
            return vars(item)
        if item.dtype.kind != "f":
            return item.tolist()
        return np.where(np.isfinite(item), item.astype(float).round(_CHART_DECIMALS), np.array(None)).tolist()

    return packed(json.dumps(value, default=plain, allow_nan=False, separators=(",", ":")))


def packed_table(table: pd.DataFrame) -> dict[str, Any]:
    """As assets/columns.js reads it. float32 keeps every digit, and float64 seven. Rounded numbers take less room."""
    with ThreadPoolExecutor(_THREADS) as pool:
        columns = pool.map(_column, [column for _, column in table.items()])
    return {"size": len(table), "columns": dict(zip(table, columns, strict=True))}


def _column(column: pd.Series) -> dict[str, str]:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    values, numbers = np.asarray(distinct), column.dtype.kind == "f"
    if numbers:
        digits = values.astype(str) if column.dtype == np.float32 else [f"{value:.7g}" for value in values.tolist()]
        text = f"[{','.join(np.where(np.isfinite(values), digits, 'null').tolist())}]"
    else:
        text = json.dumps(np.where(pd.isna(values), np.array(None), values).tolist(), separators=(",", ":"))
    width = max(len(values) - 1, 1).bit_length() + 7 >> 3
    planes = codes.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :width].T
    # Measurements seldom repeat in sequence, so a search for repeats only costs time and room.
    measurements = numbers and 2 * len(values) < len(column)
    strategy = zlib.Z_RLE if measurements else zlib.Z_DEFAULT_STRATEGY
    return {"values": packed(text), "codes": packed(planes.tobytes(), strategy)}


def rounded_up(rates: np.ndarray) -> np.ndarray:
    """To two significant digits and at least 0.0001, so that each stays on its side of a usual cut-off."""
    steps = (np.arange(10, 100) / 10.0 ** np.arange(5, 1, -1)[:, None]).ravel()
    steps = np.append(steps, [1, np.nan]).astype(rates.dtype)
    return steps[np.searchsorted(steps, rates.clip(max=1))]


def labels_at(labels: Any, index: np.ndarray) -> pd.Categorical:
    """`labels[index]`, without a Python object for each row."""
    codes, distinct = pd.factorize(np.asarray(labels, object))
    return pd.Categorical.from_codes(codes.astype(np.int32)[index], distinct, validate=False)

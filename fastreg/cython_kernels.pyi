from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

class Status(IntEnum):
    OK = 0
    BAD_ARGUMENT = 1
    BAD_DTYPE = 2
    BAD_SHAPE = 3
    BAD_INDICES = 4
    BAD_LABELS = 5
    BAD_WEIGHTS = 6
    NOT_FINITE = 7
    RESULT_OVERFLOWS = 8
    OUT_OF_MEMORY = 9

class Reduction(IntEnum):
    MEAN = 0
    SUM = 1

class Dtype(IntEnum):
    FLOAT64 = 1
    FLOAT32 = 2
    FLOAT16 = 3
    BFLOAT16 = 4
    INT8 = 5
    INT16 = 6
    INT32 = 7
    INT64 = 8
    UINT8 = 9
    UINT16 = 10
    UINT32 = 11
    UINT64 = 12
    BOOL = 13

class Dataset:
    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None: ...
    @property
    def descriptor(self) -> NDArray[np.int64]: ...

def status_message(status: int) -> str: ...

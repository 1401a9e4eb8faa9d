"""Names for the array types that pass between the stages."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""Rows by columns: a NumPy array or a SciPy CSR array."""

"""Type names shared by the package."""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any
Shape: TypeAlias = Any
Config: TypeAlias = dict[str, Any]

"""scikit-learn's base classes, with types. Below an untyped base, mypy would accept any keyword."""

from typing import TYPE_CHECKING, Any, TypeVar

__all__ = ["BaseEstimator", "TransformerMixin"]

if TYPE_CHECKING:
    Self = TypeVar("Self")

    class BaseEstimator:
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def set_params(self: Self, **params: Any) -> Self: ...
        def __sklearn_tags__(self) -> Any: ...
        def __sklearn_clone__(self) -> Any: ...

    class TransformerMixin:
        def set_output(self: Self, *, transform: str | None = None) -> Self: ...

else:
    from sklearn.base import BaseEstimator, TransformerMixin

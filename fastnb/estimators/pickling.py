"""The state of an estimator, for pickle, copy and skops."""

import contextlib
import copyreg
from typing import Any

from sklearn.base import BaseEstimator

from fastnb.estimators.hooks import is_overridden
from fastnb.model_file import Contents, decode_model, encode_model


class PicklingMixin(BaseEstimator):
    """Gives pickle the model as an object, and `__getstate__` the members of its file."""

    def __getstate__(self: Any) -> dict[str, Any]:
        """Return only built-in types, so that skops needs to trust no class but the estimator's."""
        state = dict(super().__getstate__())
        # Inconsistent attributes, and labels that no file can hold, stay objects.
        with contextlib.suppress(ValueError):
            state["_model"] = encode_model(Contents(self._get_model(), None, {}))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("_model"), dict):
            state = state | {"_model": decode_model(state["_model"]).model}
        super().__setstate__(state)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle and copy the model as an object, which takes no encoding or validation."""
        if (
            is_overridden(type(self), "__getstate__")
            or type(self).__reduce__ is not object.__reduce__
        ):
            return super().__reduce_ex__(protocol)
        return copyreg.__newobj__, (type(self),), dict(vars(self))  # type: ignore[attr-defined]

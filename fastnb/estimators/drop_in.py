"""The base class of the estimators that scikit-learn has too."""

from typing import Any

from sklearn import naive_bayes

from fastnb.estimators.base import BaseNB
from fastnb.estimators.hooks import SklearnHooksMixin
from fastnb.estimators.sklearn_export import ATTRIBUTES, export_estimator


class DropInNB(SklearnHooksMixin, BaseNB):
    """An estimator that scikit-learn has too."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if name := vars(cls).get("_spec_name"):
            shared = "classes_", "class_count_", "feature_names_in_", "n_features_in_"
            cls._assignable_attributes = *shared, *ATTRIBUTES[name]
            # Exporters dispatch on isinstance. Real inheritance would claim array API support.
            getattr(naive_bayes, name).register(cls)

    def to_sklearn(self) -> Any:
        """scikit-learn's estimator of the same name, fitted to the same statistics.

        Returns
        -------
        estimator
        """
        self._check_no_hooks("to_sklearn")
        return export_estimator(self)

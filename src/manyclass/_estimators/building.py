"""The estimator that stands for a head and its fit."""

import numpy as np

from manyclass._estimators.base import adopt
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.multi_label import MultiLabelClassifier
from manyclass._runtime.fit_info import Fitted


def classifier_from(
    fitted: Fitted, feature_names: list[str] | None = None
) -> LinearClassifier | KernelClassifier:
    """It shares their arrays."""
    kind = (
        KernelClassifier
        if fitted.head.kernel_map or fitted.info.parameters.get("kernel")
        else LinearClassifier
    )
    classifier = MultiLabelClassifier() if fitted.info.targets else kind()
    own = classifier.get_params(deep=False).keys() & fitted.info.parameters.keys()
    adopt(classifier.set_params(**{name: fitted.info.parameters[name] for name in own}), fitted)
    if feature_names is not None:
        classifier.feature_names_in_ = np.array(feature_names, object)
    return classifier

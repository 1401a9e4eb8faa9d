import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from bakeoff import KerasClassifier, KerasMLPClassifier, KerasMLPRegressor, KerasRegressor
from bakeoff.models.families.mlp import MLPSettings
from bakeoff.models.neural.general import keras, tf

X, NUMBERS = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[NUMBERS]
QUICK = {"epochs": 20, "batch_size": 64, "random_state": 0, "verbose": 0}


def classifier(meta):
    labels = meta["target_type_"] == "multilabel-indicator"
    last = keras.layers.Dense(meta["n_classes_"], "sigmoid" if labels else "softmax")
    model = keras.Sequential([keras.Input(meta["X_shape_"][1:]), last])
    model.compile(
        keras.optimizers.Adam(0.1),
        "binary_crossentropy" if labels else "sparse_categorical_crossentropy",
    )
    return model


def regressor(meta):
    model = keras.Sequential(
        [keras.Input(meta["X_shape_"][1:]), keras.layers.Dense(meta["n_outputs_"])]
    )
    model.compile(keras.optimizers.Adam(0.1), "mse")
    return model


def exceptions(estimator):
    batches = "a repeated row and a doubled weight fall into different batches"
    rounding = "a float32 product rounds by a row's place in its batch; the check allows 1e-7"
    dtype = {"check_regressor_multioutput": "it wants float64; SciKeras gives the model's dtype"}
    return (dtype if type(estimator) is KerasRegressor else {}) | {
        "check_sample_weight_equivalence_on_dense_data": batches,
        "check_sample_weight_equivalence_on_sparse_data": batches,
        "check_methods_subset_invariance": rounding,
        "check_methods_sample_order_invariance": rounding,
        "check_mixin_order": "SciKeras's own bases are in that order; we set the tags ourselves",
        "check_estimator_tags_renamed": "SciKeras's base still has _more_tags; ours have the new",
    }


@pytest.mark.parametrize(
    "estimator",
    [
        KerasMLPClassifier(depth=1, learning_rate=0.05, **QUICK),
        KerasMLPRegressor(depth=1, learning_rate=0.05, **QUICK),
        KerasClassifier(classifier, **QUICK | {"epochs": 60}),
        KerasRegressor(regressor, **QUICK),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.slow
def test_scikit_learns_checks(estimator):
    results = check_estimator(
        estimator, expected_failed_checks=exceptions(estimator), on_fail=None, on_skip=None
    )
    assert len(results) > 45
    failed = [check for check in results if check["status"] == "failed"]
    assert not failed, "\n".join(
        f"{check['check_name']}: {check['exception']!r:.300}" for check in failed
    )


def test_folds_are_stratified_and_probability_scorers_work():
    assert is_classifier(KerasClassifier(classifier))
    assert is_regressor(KerasRegressor(regressor))
    # Iris is sorted by class, so unstratified thirds would score about 0.
    pipeline = make_pipeline(StandardScaler(), KerasClassifier(classifier, **QUICK))
    assert cross_val_score(pipeline, X, NAMES, cv=3, scoring="roc_auc_ovr").min() > 0.9


@pytest.mark.slow
def test_grid_search_gives_the_same_in_two_processes():
    grid = {
        "activation": ["relu", "tanh"],
        "depth": [1, 2],
        "optimizer": ["adam"],
        "dropout": [0.1],
    }
    model = KerasMLPClassifier(learning_rate=0.02, **QUICK)
    one, two = (
        GridSearchCV(model, grid, cv=3, n_jobs=jobs, scoring="neg_log_loss").fit(X, NAMES)
        for jobs in (1, 2)
    )
    np.testing.assert_allclose(
        one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"], rtol=1e-3
    )
    assert two.best_estimator_.score(X, NAMES) > 0.9


def test_model_is_a_real_keras_model_that_survives_pickling():
    fitted = KerasMLPClassifier(**QUICK).fit(X.astype(np.float32), NAMES)
    expected = fitted.predict_proba(X)  # float64 after float32
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fitted)).predict_proba(X), expected)
    np.testing.assert_allclose(fitted.model_.predict(X, verbose=0), expected, atol=1e-6)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(fitted)).predict_proba(X), expected, atol=1e-6
    )
    fitted.model_.set_weights([0 * weight for weight in fitted.model_.get_weights()])
    np.testing.assert_allclose(fitted.predict_proba(X[:1]), [[1 / 3] * 3], atol=1e-6)
    assert not hasattr(clone(fitted), "model_")


def test_validation_labels_are_encoded_and_one_row_stays_a_row():
    fitted = KerasClassifier(classifier, **QUICK).fit(
        X, NAMES, validation_data=(X[::5], NAMES[::5])
    )
    assert fitted.history_["val_loss"][-1] < 0.7
    assert fitted.predict_proba(X[:1]).shape == (1, 3)


def test_random_state_objects_are_not_all_seed_zero():
    fits = [
        KerasMLPRegressor(epochs=1, random_state=np.random.RandomState(seed))
        .fit(X, NUMBERS)
        .predict(X)
        for seed in (1, 1, 2)
    ]
    assert (fits[0] == fits[1]).all()
    assert (fits[0] != fits[2]).any()


def test_a_grid_in_a_study_has_the_estimators_defaults():
    ours, theirs = dict(MLPSettings()), KerasMLPClassifier().get_params()
    assert ours.keys() - theirs.keys() == {"scaling", "bins", "weighting"}
    assert all(ours[key] == theirs[key] for key in ours.keys() & theirs.keys())


def test_two_classes_under_a_loss_for_many():
    model = KerasMLPClassifier(loss="categorical_crossentropy", learning_rate=0.01, **QUICK)
    assert model.fit(X, NUMBERS == 0).score(X, NUMBERS == 0) == 1


def test_settings_that_would_do_nothing_are_refused():
    with pytest.raises(ValueError, match="use learning_rate"):
        KerasMLPClassifier().set_params(optimizer__learning_rate=0.1).fit(X, NAMES)
    warm = KerasMLPClassifier(schedule="cosine", warm_start=True, **QUICK).fit(X, NAMES)
    with pytest.raises(ValueError, match="schedule has ended"):
        warm.fit(X, NAMES)


@pytest.mark.parametrize("callbacks", [None, [keras.callbacks.TerminateOnNaN()]])
def test_validation_labels_may_be_encoded_already(callbacks):
    def build():
        return keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])

    model = KerasClassifier(
        build, loss="categorical_crossentropy", callbacks=callbacks, **QUICK | {"epochs": 1}
    )
    named, numbered, one_hot = (
        model.fit(X, NAMES, validation_data=(X[::5], labels[::5])).history_["val_loss"]
        for labels in (NAMES, NUMBERS, np.eye(3)[NUMBERS])
    )
    assert named == numbered == one_hot
    with pytest.raises(ValueError, match="unknown categories"):
        model.fit(X, NAMES, validation_data=(X[:1], ["rose"]))


def test_a_layer_that_calls_tf_random_follows_random_state():
    class Noise(keras.Layer):
        def call(self, values, training=False):
            return values + tf.random.normal(tf.shape(values)) if training else values

    def build():
        return keras.Sequential([keras.Input((4,)), Noise(), keras.layers.Dense(1)])

    model = KerasRegressor(build, loss="mse", **QUICK | {"epochs": 2})
    first, second = (clone(model).fit(X, NUMBERS).predict(X) for _ in range(2))
    np.testing.assert_array_equal(first, second)


class TwoInputs(KerasRegressor):
    @property
    def feature_encoder(self):
        return FunctionTransformer(lambda x: [x[:, :1], x[:, 1:]])


@pytest.mark.parametrize("held", [None, (X, NUMBERS), ([X[:, :1], X[:, 1:]], NUMBERS)])
def test_two_inputs_stop_early(held):
    def build():
        inputs = [keras.Input((1,)), keras.Input((3,))]
        return keras.Model(inputs, keras.layers.Dense(1)(keras.layers.concatenate(inputs)))

    model = TwoInputs(build, loss="mse", optimizer__learning_rate=0.0, **QUICK)
    model.fit(X, NUMBERS, validation_data=held, early_stopping=True, patience=2)
    assert len(model.history_["val_loss"]) == 3


def test_the_mlps_keras_model_has_the_history():
    fitted = KerasMLPRegressor(**QUICK).fit(X, NUMBERS)
    assert fitted.model_.history.history == fitted.history_
    assert fitted.partial_fit(X, NUMBERS).model_.history.epoch == [20]
    assert fitted.predict(X).dtype == np.float64

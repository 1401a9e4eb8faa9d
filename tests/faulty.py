"""Estimators that go wrong in real ways, or are slow enough to be interrupted."""

import os
import signal
import time
from pathlib import Path

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression


class Faulty(ClassifierMixin, BaseEstimator):
    def __init__(self, fault="none", C=1.0, pause=0.0, marks=None):
        self.fault, self.C, self.pause, self.marks = fault, C, pause, marks

    def fit(self, X, y):
        if self.marks:
            Path(self.marks, str(os.getpid())).touch()
        if self.fault == "raise":
            raise ValueError("<b>no good</b>")
        if self.fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(600 if self.fault == "hang" else self.pause)
        self.model_ = LogisticRegression(C=self.C).fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X) * (float("nan") if self.fault == "nan" else 1)

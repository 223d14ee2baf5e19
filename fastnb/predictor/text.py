"""Scoring one Python string in one kernel call."""

from typing import Any

import numpy as np

from fastnb.inputs.strings import STRING_API
from fastnb.inputs.text_table import TextTable
from fastnb.kernels.registry import get_kernel
from fastnb.runtime.abi import LABEL, PROBA, InputView
from fastnb.runtime.memory import allocate_aligned
from fastnb.runtime.text_abi import TextPlan
from fastnb.scoring.plans import ONE_ROW
from fastnb.scoring.scorer import Scorer


def _build_plan(scorer: Scorer, output: int) -> TextPlan:
    term: Any = scorer.blocks[0].term
    (table,), plan = term.tables, scorer.plans.get_plan(TextTable({}, 1), output, ONE_ROW)
    counter = table.make_counter()
    return TextPlan(
        api=STRING_API,
        options=table.tokenizer.options,
        vocabulary=table.vocabulary.table,
        workspace=counter.workspace,
        weights=table.weights,
        plan=plan,
        source=InputView(entry_values=np.empty(plan.n_classes)),
        scores=allocate_aligned((plan.workspace_bytes,), np.uint8),
        label=np.zeros(1, np.int64),
    )


class StringScorer:
    """Scores single documents with the scorer of a `TextNB`. Thread-safe.

    A call takes a plan from a list and returns it afterwards, since a plan has buffers. Documents
    that the kernel declines take the batch path, which grows buffers and raises errors.
    """

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._score_string = scorer, get_kernel("score_string")
        self._label_plans = [_build_plan(scorer, LABEL)]
        self._proba_plans = [_build_plan(scorer, PROBA)]

    def _score_batch(self, text: Any, output: int) -> Any:
        table = self._scorer.reader.encode_table([text], 1)
        return self._scorer.score_table(table, output, 1, labelled=False)[0]

    def predict_index(self, text: Any) -> int:
        """The index of the most probable class."""
        try:
            plan = self._label_plans.pop()
        except IndexError:
            plan = _build_plan(self._scorer, LABEL)
        index = self._score_string(plan, id(text), plan.label)
        self._label_plans.append(plan)
        return index if index >= 0 else int(self._score_batch(text, LABEL))

    def predict_proba(self, text: Any) -> np.ndarray:
        """The probability of each class."""
        try:
            plan = self._proba_plans.pop()
        except IndexError:
            plan = _build_plan(self._scorer, PROBA)
        proba = np.empty(len(self._scorer.classes))
        status = self._score_string(plan, id(text), proba)
        self._proba_plans.append(plan)
        return proba if status >= 0 else self._score_batch(text, PROBA)

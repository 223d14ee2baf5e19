"""Why a model predicts what it does, and what it has learned."""

from fastnb.explanation.contributions import explain
from fastnb.explanation.evidence import Evidence, Step
from fastnb.explanation.explanation import Explanation
from fastnb.explanation.report import Report
from fastnb.explanation.sparse import SparseContributions
from fastnb.explanation.summary import Summary, summarize
from fastnb.explanation.tables import FeatureTable

__all__ = [
    "Evidence",
    "Explanation",
    "FeatureTable",
    "Report",
    "SparseContributions",
    "Step",
    "Summary",
    "explain",
    "summarize",
]

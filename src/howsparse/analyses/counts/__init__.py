"""The public tests and bounds."""

from howsparse.analyses.counts._plan import CountPlan, create_count_plan, start_procedure
from howsparse.analyses.counts._rows import (
    sparsity_bound,
    sparsity_bound_many,
    sparsity_test,
    sparsity_test_many,
)
from howsparse.analyses.counts._summary import (
    SAME_ROWS,
    accept_summary_options,
    build_summary_problem,
    diagnose_summary,
    sparsity_bound_from_summary,
    sparsity_test_from_summary,
)
from howsparse.analyses.counts._zscores import (
    sparsity_bound_from_zscores,
    sparsity_test_from_zscores,
)

__all__ = [
    "SAME_ROWS",
    "CountPlan",
    "accept_summary_options",
    "build_summary_problem",
    "create_count_plan",
    "diagnose_summary",
    "sparsity_bound",
    "sparsity_bound_from_summary",
    "sparsity_bound_from_zscores",
    "sparsity_bound_many",
    "sparsity_test",
    "sparsity_test_from_summary",
    "sparsity_test_from_zscores",
    "sparsity_test_many",
    "start_procedure",
]

"""The step from the keywords of a test or a bound to a problem and its method."""

from dataclasses import replace
from typing import Any

from howsparse.analyses.options import CallOptions, Options, split_options
from howsparse.data import Problem, Response
from howsparse.genetics import resolve_default_background
from howsparse.methods import start_method
from howsparse.methods.sequence import Procedure


class CountPlan:
    """Builds the problem and the method of each response of one call.

    Attributes
    ----------
    layout : Layout
        The layout in which the responses must be read.
    """

    def __init__(self, call: CallOptions, among: Any, X: Any = None) -> None:
        self._X = X
        self.call, self.among, self.layout = call, among, call.settings.layout
        self._conditional_test = None
        if among is not None:
            from howsparse.analyses.among import ConditionalTest, get_conditional_layout

            self.layout = get_conditional_layout(call.settings)
            self._conditional_test = ConditionalTest(among, call.settings)

    def build_problem(self, response: Response) -> tuple[Problem, Procedure]:
        """The problem of ``response``, and the method set up on it."""
        if self._conditional_test is not None:
            return self._conditional_test.build_problem(response)
        problem = response.build_problem()
        settings, notes = resolve_default_background(self._X, response.sample, self.call.settings)
        summary = replace(problem.summary, note_records=(*problem.summary.note_records, *notes))
        problem = replace(problem, summary=summary)
        return problem, start_procedure(problem, self.call._replace(settings=settings))


def create_count_plan(options: Options, X: Any) -> CountPlan:
    """Validate the keywords of a test or a bound, as far as that needs no data."""
    return CountPlan(split_options(options | {"among": None}), options.get("among"), X)


def start_procedure(problem: Problem, call: CallOptions) -> Procedure:
    """Set up the method that ``call`` selects on ``problem``."""
    if call.settings.method != "witness":
        from howsparse.methods.paper import check_missing_values

        check_missing_values(problem, call.settings.method, call.data.get("missing"))
    return start_method(problem, call.settings)

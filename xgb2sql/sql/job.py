"""A scorer, and where it is to run."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

from xgb2sql.ir.explanation import Explanation
from xgb2sql.ir.fingerprint import fingerprint
from xgb2sql.ir.outputs import Output, explaining, outputs_of
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import SqlOptions
from xgb2sql.passes.edit import averaged
from xgb2sql.passes.fold import fold
from xgb2sql.sql.explain.request import requested
from xgb2sql.sql.explain.terms import Terms, digest, terms_of
from xgb2sql.sql.syntax.dialect import Dialect, load_dialect


@dataclass(frozen=True)
class Job:
    scorer: Scorer
    options: SqlOptions

    def __post_init__(self) -> None:
        """The scorer's options for explanations move to the job's, where all code reads them."""
        if saved := self.scorer.explain_options:
            merged: dict[str, Any] = {"reasons": None} | self.options.with_saved(saved)
            object.__setattr__(self, "options", replace(self.options, **merged))
            object.__setattr__(self, "scorer", replace(self.scorer, explain_options={}))

    @cached_property
    def dialect(self) -> Dialect:
        return load_dialect(self.options.dialect, self.options.quote)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.scorer)

    @property
    def version(self) -> str:
        """The fingerprint, which explanations extend, since they can change while scores do not."""
        if not self.explanation:
            return self.fingerprint
        # Users store it, so the words for missing values enter only where there are any.
        *facts, when_missing, _ = astuple(self.explanation)
        return f"{self.fingerprint}-{digest([*facts, *when_missing, *self.terms.lines])[:6]}"

    @cached_property
    def outputs(self) -> list[Output]:
        scores = outputs_of(self.scorer, self.options.margin)
        return [*scores, *explaining(self.explanation)] if self.explanation else scores

    @cached_property
    def explanation(self) -> Explanation | None:
        return requested(self.scorer, self.options, self.dialect)

    @property
    def explained(self) -> Sequence[int]:
        """The margins that an explanation can be of."""
        output = self.explanation.output if self.explanation else None
        return range(self.scorer.model.outputs) if output is None else [output]

    @cached_property
    def terms(self) -> Terms:
        """The terms for explanations. They come from unmerged trees, which have their covers."""
        return terms_of(fold(averaged(self.scorer.model), self.scorer).model, self.explained)

    def with_margins(self) -> "Job":
        """The job with margins, which show a check what a saturated probability would hide."""
        return replace(self, options=replace(self.options, margin=True))

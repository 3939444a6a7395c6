"""The kind `goal`."""

from collections.abc import Collection
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from subnyq.methods.goal import controller
from subnyq.methods.goal.controller import MILLION, Goal, GoalController
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import CausalClassifier, CForm, Choices, ControllerSettings, Weights
from subnyq.training.job import Job

BUDGETS = "budget_uw", "budget_share"


class GoalSettings(ControllerSettings):
    needs: ClassVar = {"classifier": CausalClassifier}

    kind: Literal["goal"]
    give_up: float = Field(default=1, ge=0, le=100)
    save: Literal["energy", "samples"] = "energy"
    budget_uw: float = Field(default=0, ge=0)
    budget_share: float = Field(default=0, ge=0, le=1)

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.budget_uw and self.budget_share:
            raise ValueError("set budget_uw or budget_share, not both")
        return self

    def superseded_by(self, keys: Collection[str]) -> Collection[str]:
        """A new goal replaces the old one."""
        return BUDGETS if {"give_up", *BUDGETS} & set(keys) else ()

    def operating_points(self) -> dict[str, dict[str, object]]:
        goals = [("give_up", 0.25), ("give_up", 1), ("give_up", 3)]
        goals += [("budget_share", 0.1), ("budget_share", 0.05), ("budget_uw", 80)]
        return {f"{key}={value}": {key: value} for key, value in goals}

    def build(self, choices: Choices, weights: Weights) -> GoalController:
        goal, amount = (
            Goal.GIVE_UP_SAMPLES if self.save == "samples" else Goal.GIVE_UP,
            self.give_up,
        )
        if self.budget_share or self.budget_uw:
            goal = Goal.BUDGET_SHARE if self.budget_share else Goal.BUDGET_UW
            amount = self.budget_share or self.budget_uw
        return GoalController(goal, round(min(amount, 1e9) * MILLION), choices, weights)

    def fit(self, job: Job) -> dict[str, Weights]:
        from subnyq.methods.goal.fit import fit_controller

        return fit_controller(job)

    def c_form(self, model: Pipeline) -> CForm:
        return CForm(Path(__file__).with_name("templates"), context={"goal": controller})

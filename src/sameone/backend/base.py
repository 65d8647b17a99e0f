"""The two kinds of part that work on vectors."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field

from sameone.arrays import Floats, Indices
from sameone.backend.statistics import group_means
from sameone.corpus.appearances import Appearances
from sameone.errors import InputError
from sameone.parts import Part, part_name

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]


class Learner(Part):
    fit_on: Literal["train", "dev", "all"] = "train"

    @property
    def reads_dev(self) -> bool:
        """Whether fitting looks at dev, in which case dev scores must come from refits without their speakers."""
        return self.fit_on != "train"

    def fit(self, train: Appearances, dev: Appearances | None = None) -> Self:
        """Forgets any earlier fit. Without dev data, `train` stands in for it."""
        dev = train if dev is None or not len(dev) else dev
        data = dev if self.fit_on == "dev" else train
        if self.fit_on == "all" and dev is not train:
            data = Appearances.join([train, dev])
        if not len(data):
            raise InputError(f"'{part_name(type(self))}' has no data to be fitted on")
        self.learn(data, dev)
        return self

    def limits(self, survey: Appearances) -> dict[str, int]:
        """The most that each of its sizes can be, on training rows with these labels and conditions."""
        return {}

    def settings_in_force(self) -> dict[str, Any]:
        """Those that `limits` speaks of, which a wrapper takes from the part inside it."""
        return self.settings()

    def learn(self, data: Appearances, dev: Appearances) -> None:
        """Sets the learned attributes from `data`, which is what `fit_on` names."""


class Transform(Learner):
    def apply(self, data: Appearances) -> Appearances:
        """The rows with new vectors, or new columns. Each row's result depends on that row alone."""
        raise NotImplementedError

    def apply_to_training(self, data: Appearances) -> Appearances:
        return self.apply(data)


class Scorer(Learner):
    def enroll(self, samples: Appearances, owners: Indices) -> Floats:
        """One row for each model. Sample i belongs to model `owners[i]`."""
        return group_means(samples.vectors, owners)

    def prepare(self, tests: Appearances) -> Floats:
        """One row for each test: all the work that does not depend on the model."""
        return tests.vectors

    def score(self, models: Floats, tests: Floats) -> Floats:
        """[models, tests], from any rows of `enroll` and of `prepare`."""
        raise NotImplementedError

    def searchable(self, tests: Appearances) -> Floats:
        """As `prepare`, in the form that is smallest to store for `search`."""
        return self.prepare(tests)

    def search(self, model: Floats, searchable: Floats) -> Floats:
        """One row of `enroll` against many tests."""
        return self.score(model, searchable)[0]

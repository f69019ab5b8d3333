"""A model file, with the recipe by which it reads other files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from natfit.files import FileRecipe, Reader, Spelling, TableFile
from natfit.predictor import Predictor
from natfit.storage import load


@dataclass(frozen=True)
class Saved:
    predictor: Predictor
    recipe: FileRecipe

    @classmethod
    def load(cls, path: Path) -> "Saved":
        predictor = load(path)
        if not predictor.target.is_single:
            raise ValueError(f"{path} predicts several targets at once; use it from Python")
        if predictor.provenance is not None:
            return cls(predictor, predictor.provenance.recipe)
        # A model that was fitted in Python has spellings only for what came to it as text.
        columns = (c.spelling or Spelling(c.name, c.kind) for c in predictor.encoding.columns)
        return cls(predictor, FileRecipe(tuple(columns)))

    def names(self) -> list[str]:
        return [column.name for column in self.recipe.features]

    def reader(
        self, table: TableFile, target: Spelling | None = None, others: Sequence[Spelling] = ()
    ) -> Reader:
        encoded, classes = self.predictor.encoding.columns, self.predictor.classes
        factors = (own for own in encoded if own.kind == "text" and not own.is_free_text)
        levels = {own.name: [*filter(None, own.levels)] for own in factors}
        if target and target.kind == "text" and classes is not None:
            levels[target.name] = classes.tolist()
        columns = [*self.recipe.features, *filter(None, [target]), *others]
        return Reader(table, columns, levels, self.recipe.separator)

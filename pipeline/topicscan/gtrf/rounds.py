"""Keep EM's last round beside its target, so that a run that was stopped can go on from there."""

from contextlib import suppress
from typing import NamedTuple

from topicscan.engine.locations import Place
from topicscan.gtrf.model import GtrfModel
from topicscan.models.folder import read_model_folder
from topicscan.storage.gtrf import KIND, gtrf_from, write_gtrf
from topicscan_udfs.errors import InputError


class Rounds(NamedTuple):
    target: Place
    key: str  # a hash of the input and the settings; rounds with another are of no use

    @property
    def _folder(self) -> Place:
        return self.target.parent / f".{self.target.name}.rounds"

    def _names(self) -> list[str]:
        return (
            sorted(entry.name for entry in self._folder.children()) if self._folder.entry() else []
        )

    def last(self) -> GtrfModel | None:
        for name in reversed(self._names()):
            if name.startswith(self.key):
                with suppress(InputError):  # The run stopped while writing this one.
                    return read_model_folder(self._folder / name, {KIND: gtrf_from})
        return None

    def save(self, model: GtrfModel) -> None:
        name = f"{self.key}-{len(model.provenance['perplexities']):06}"
        write_gtrf(model, self._folder / name)
        for other in set(self._names()) - {name}:
            (self._folder / other).delete()

    def clear(self) -> None:
        if self._folder.entry():
            self._folder.delete()

"""The names, sizes and digests of a source's or a target's files."""

import re
from functools import cached_property

from oneread.platform import digests
from oneread.platform.digests import Listing
from oneread.platform.values import Value, added

# What describes a data set and holds none of its rows, so that every split may have the same file.
_METADATA = re.compile(
    r"(readme|licen[cs]e|copying|notice|citation)(\.(txt|md|rst|cff))?|_(common_)?metadata"
    r"|(dataset_info|dataset_infos|dataset_dict|state|features|schema|datapackage|info|meta|metadata"
    r"|config|zarr|label_map|label2id|id2label|classes|class_names|categories|vocab)\.(json|ya?ml)"
    r"|(classes|class_names|synsets|vocab)\.txt|(data|dataset)\.ya?ml|.*\.(names|prj|cpg)",
    re.IGNORECASE,
)


class Inventory(Value):
    """The files of a source or a target. It can be large, so the ledger holds only its `id`."""

    files: Listing
    sizes: dict[str, int]
    sessions: list[list[str]] | None = None
    """The task's fingerprints, a list for each session; None if no task has parsed the files."""
    contents: list[str] = added([])
    """For a target that was a DataFrame, digests of its rows that hold in any order."""

    @cached_property
    def id(self) -> str:
        return digests.of_bytes(self.model_dump_json())

    @cached_property
    def marks(self) -> frozenset[str]:
        """Two sets of data overlap when they share a mark."""
        filled = {name: digest for name, digest in self.files.items() if self.sizes[name]}
        data = [d for name, d in filled.items() if not _METADATA.fullmatch(name.rpartition("/")[2])]
        return frozenset(data or filled.values()).union(self.contents, *self.sessions or [])

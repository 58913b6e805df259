"""`LabelPairs`: the labels that two models make of the same rows, and how they correspond."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.graphs.scaling import Scaling
from tfx_bridge.evaluation.graphs.transform_graph import asset_digests
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan.heads import PlannedModel
from tfx_bridge.evaluation.plan.label_checks import all_blocks
from tfx_bridge.evaluation.scoring.heads import NO_LABEL, Head
from tfx_bridge.evaluation.scoring.question import mapped
from tfx_bridge.evaluation.scoring.targets import resize

# A bucket's edge may move a little from run to run. More than this is another label.
_MOST_DISPUTED = 0.1

_Pair = tuple[np.ndarray, np.ndarray]


def other_question(key: str, reason: str) -> BridgeError:
    return BridgeError(
        f"The two models mean different things by label {key!r}: {reason}. They cannot be "
        "compared. If the label was changed on purpose, run once without baseline_model."
    )


@dataclasses.dataclass(frozen=True)
class LabelPairs:
    """The candidate's and the baseline's, with -1 for no class. `read_all` reads on."""

    key: str
    own: np.ndarray
    theirs: np.ndarray
    read_all: Callable[[], Iterator[_Pair]]
    is_multi_hot: bool
    are_one_hot: bool

    @staticmethod
    def of(heads: Sequence[Head], models: Sequence[PlannedModel], job: Job) -> "LabelPairs | None":
        """Returns None if there is one model, or both read one feature in one way."""
        sources, labels = [m.evaluated.source for m in models], [h.label_read() for h in heads]
        is_made = any(h.label.key in m.sample.computed for h, m in zip(heads, models, strict=True))
        is_one_feature = labels[0].key == labels[-1].key and (
            sources[0] is sources[-1] or not is_made
        )
        if NO_LABEL in (labels[0].key, labels[-1].key) or (
            is_one_feature and labels[0].tokens == labels[-1].tokens
        ):
            return None
        are_one_hot = heads[0].targets(models[0].sample).are_one_hot

        def pair(blocks: Sequence[Block]) -> _Pair:
            own, theirs = (head.targets(block) for head, block in zip(heads, blocks, strict=True))
            rows = slice(min(len(own.mask), len(theirs.mask)))
            own, theirs = own.rows(rows), theirs.rows(rows)
            is_a_set = labels[0].encoding == "multi_hot"
            if len(own.shape) != len(theirs.shape) or (
                labels[0].encoding == "identity" and own.values.shape[-1] != theirs.values.shape[-1]
            ):
                raise other_question(labels[0].key, "they give it different shapes")
            counts = (own.mask != 0) & (resize(theirs.mask, own.shape) != 0)
            other = resize(theirs.values, own.values.shape[1:] if is_a_set else own.shape, -1)
            found = own.values[counts], other[counts]
            if labels[0].encoding == "one_hot" and own.values.dtype != object:
                their_mask = resize(theirs.mask, own.shape)
                sides = ((own.values, own.mask), (other, their_mask))
                first, second = (
                    np.where(m != 0, v, -1)[own.mask + their_mask != 0] for v, m in sides
                )
                found = first, second
            return (found[0].argmax(axis=1), found[1].argmax(axis=1)) if are_one_hot else found

        first = pair([each.sample for each in models])

        def read_all() -> Iterator[_Pair]:
            files = (job.model, job.baseline)
            assets = [asset_digests(each.path) for each in files if each]
            if len(assets) == 2 and assets[0] and assets[0] == assets[1] and np.array_equal(*first):
                return
            for rows in all_blocks(sources[0], job.examples):
                yield pair([source.read(rows) for source in sources])

        return LabelPairs(
            labels[0].key, *first, read_all, labels[0].encoding == "multi_hot", are_one_hot
        )

    @property
    def are_binary(self) -> bool:
        return self.own.shape[1:] == (1,) and bool(np.isin([self.own, self.theirs], (0, 1)).all())

    def are_opposite(self) -> bool:
        """For binary labels."""
        share = np.mean(self.own != self.theirs) if self.own.size else 0
        self._check_share(min(share, 1 - share))
        return bool(share > 0.5)

    def scaling(self) -> Scaling | None:
        """Returns how the baseline's targets are scaled from the candidate's, if they differ."""
        own, theirs = self.own.astype(float), self.theirs.astype(float)
        if np.array_equal(own, theirs):
            return None
        centred = own - own.mean(axis=0)
        with np.errstate(all="ignore"):
            slope = (centred * theirs).sum(axis=0) / (centred**2).sum(axis=0)
        offset = (theirs - own * slope).mean(axis=0)
        tolerance = 1e-3 * theirs.std(axis=0) + 1e-6 * np.abs(theirs)
        if not (slope.all() and (np.abs(own * slope + offset - theirs) <= tolerance).all()):
            raise other_question(self.key, "one is not the other in other units")
        return Scaling(slope, offset)

    def matches(self, own_size: int, their_size: int) -> np.ndarray:
        """For each of the baseline's ids, the candidate's that it mostly comes with, or -1.

        It reads on until every class has been met.
        """
        counts: collections.Counter[tuple[int, int]] = collections.Counter()
        for own, theirs in _chained((self.own, self.theirs), self.read_all):
            counts.update(zip(own.ravel().tolist(), theirs.ravel().tolist(), strict=True))
            met = [{ids[side] for ids in counts} - {-1} for side in (0, 1)]
            if len(met[0]) >= own_size and len(met[1]) >= their_size:
                break
        found, free = np.full(their_size, -1), set(range(own_size))
        for (at, other), _ in counts.most_common():
            if at in free and 0 <= other < their_size and found[other] < 0:
                found[other] = at
                free.remove(at)
        # Classes that no row has are paired in their order.
        unmet = zip(sorted(set(range(their_size)) - met[1]), sorted(free - met[0]), strict=False)
        for other, at in unmet:
            found[other] = at
        if self.are_one_hot and (found < 0).any():
            raise other_question(self.key, "they have different classes")
        return found

    def check_agree(
        self,
        ids: np.ndarray | None = None,
        their_ids: np.ndarray | None = None,
        buckets: tuple[range, range] | None = None,
    ) -> None:
        """Takes each side's shared ids, if they are not its own, and its out-of-vocabulary ones."""
        own, theirs = self.own, self.theirs
        is_disputed = own != theirs
        if ids is not None and their_ids is not None:
            own, theirs = mapped(own.astype(int), ids), mapped(theirs.astype(int), their_ids)
            # A class that only one of them has goes to some other id in the other's labels.
            is_disputed = (own != theirs) & np.isin(own, their_ids) & np.isin(theirs, ids)
            for labels, some in zip((self.own, self.theirs), buckets or (), strict=False):
                is_disputed &= ~np.isin(labels, some)
        if own.dtype.kind == "i":
            is_disputed &= (own >= 0) & (theirs >= 0)
        if self.is_multi_hot:
            is_disputed &= np.sort(own) != np.sort(theirs)
        self._check_share(is_disputed.mean() if is_disputed.size else 0)

    def _check_share(self, share: float) -> None:
        if share > _MOST_DISPUTED:
            raise other_question(self.key, f"they disagree on {share:.0%} of the first labels")


def _chained(first: _Pair, read_all: Callable[[], Iterator[_Pair]]) -> Iterator[_Pair]:
    yield first
    yield from read_all()

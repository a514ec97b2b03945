"""The dual solver's tuned constants. They bear on its speed, and never on the gap that it reports.

Sizes that suit the processor (batches, tiles, prefetching) stay beside their kernels.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple


class Pace(NamedTuple):
    """What differs between a smooth loss and one with kinks; see :mod:`schedule`."""

    load: float  # The rows' mean.
    updates_per_load: float
    urgent_updates: float  # See :mod:`extra_updates`.
    top_momentum: float
    trusted_curvature: float  # The share of the mean that holds in flat directions too.
    lead_band: tuple[float, float]  # The rows' gaps over the proximal term, if they are balanced.
    least_boost: float  # Under one, rho may rise, and so even out the features, for rows that lag.


_SMOOTH = Pace(1.2, 1.1, 0.0, 1.0, 1e-3, (5, 100), 1.0)
# Few rows lie at a kink, and their urgency gets them many updates, so they bear a high load. There
# an epoch may remove almost none of the error in some direction, whatever rho is. The recursion of
# centre and duals is then stable only for momenta up to one half.
_KINKED = Pace(3.0, 1 / 3, 3.0, 0.5, 3e-2, (5, 1000), 1 / 64)
# Rows that come a shard at a time fit the weights to that shard, the more so the harder they pull.
_KINKED_ON_SHARDS = _KINKED._replace(load=1.2, updates_per_load=1.1, urgent_updates=0.0)


@dataclass(frozen=True)
class DualConfig:
    # The form of the duals; see :mod:`forms`.
    sparse_from: int = 2000  # Classes. With fewer, dense duals are faster if they fit.
    rotated_sparse_from: int = 256  # The same for a hinge in the PCA basis, where sets are cheap.
    snapshots_from: int = 512  # Classes. With fewer, moving snapshots costs what it saves.
    most_dense_bytes: float = 2e9  # Beyond this, dense duals of many classes only wait for memory.
    least_active_bytes: int = 1024  # A row's: some 40 entries, in the old set and the new.
    rows_per_snapshot_feature: int = 32  # With fewer, the snapshots would outweigh dense duals.
    most_imbalance: float = 3.0  # Largest class over the mean. Beyond it, snapshots are slow.
    rotated_features_per_class: int = 8  # With more, rotating costs over a few epochs.
    least_classes: int = 16  # They fill one vector, so an epoch over fewer costs no less.
    rotated_density: float = 0.1  # Rotating sparser rows would multiply their size.
    # Summing the gradient by class block reads the rows again, so it is for when memory counts:
    least_blocked_weights: int = 2**27  # from a gigabyte,
    blocked_share: float = 1 / 8  # or from this share of what is free.

    # Restarts and precision; see :mod:`method`.
    patience: int = 12  # Epochs without progress, as momentum makes the gap rise for a while.
    least_progress: float = 0.99  # A gap that falls by less may be falling by chance.
    setbacks: int = 6  # Restarts that fail to halve the gap, before another solver may try.
    float32_gap: float = 3e-7  # Below this, rounding in float32 outweighs progress.

    # Proximal weights and momentum; see :mod:`schedule`.
    smooth: Pace = _SMOOTH
    kinked: Pace = _KINKED
    kinked_on_shards: Pace = _KINKED_ON_SHARDS
    momentum_ramp: int = 3  # Nesterov's k / (k + 3), for when the convexity is unknown.
    smooth_restart: tuple[float, float] = (0.7, 0.25)  # On load and boost: a stall asks more rho.
    kink_restart: tuple[float, float] = (0.8, 1.5)  # On momentum and updates: the gap rings.
    lead_epochs: int = 5  # Out of the lead's band before rho follows, as single epochs are noisy.
    most_boost: int = 2**12  # Bounds how far rho falls, so that restarts can undo it.
    curvature_band: tuple[float, float] = (0.7, 1.3)  # Within these factors, a new metric is
    ridge_band: tuple[float, float] = (0.5, 2)  # not worth its pass over the rows.
    curvature_fall: float = 0.4  # A steeper fall in one epoch is partly taken back: it may return.
    damping_band: tuple[float, float] = (0.4, 50)  # It is a + age / b wide, so dampings settle.
    drag: float = 0.7  # At 1, no length responds more than an epoch assumes; over 1/2, not twice.

    # Polishing; see :meth:`Run._polish`.
    polish_epochs: int = 3  # And more for a large error. It first waits as many, lest it be wasted.
    polish_fall: float = 0.03  # Of rho in each. From 0.01 to 0.1 it makes little difference.
    polish_updates: int = 4000  # In each, or one a row. Few rows at kinks need many each.

    # The order of updates; see :mod:`row_stats`.
    most_updates: int = 200  # Of a row in one epoch, lest an outlier take all the time.
    least_rows: int = 500  # Fewer get as many urgent updates, as an epoch has fixed costs.
    urgency_ramp: int = 32  # Epochs to reach all urgent updates. At first the gap is everywhere.
    urgency_memory: float = 0.9  # A row that has just had many updates shows no gap for a while.
    shrinking_period: int = 5  # A shrunk row is still updated this often, as its scores drift.
    least_shrinking_slack: float = 0.02  # Nearer to a kink, a row may cross it at any time.

    # Threads; see :mod:`parallel_epoch`.
    most_threads: int = 4  # More need too many epochs.
    # A round can turn an error into -2/3 of itself, and momentum diverges if an epoch leaves less
    # than -1/3 of one. Three rounds come too near that, and over eight only add merges.
    rounds: tuple[int, int] = (4, 8)
    work_per_chunk: float = 1e6  # Vector operations: milliseconds, beside 0.1 to wake a thread.
    least_chunk: int = 200  # Rows. Fewer do not repay copying the weights.
    least_sparse_chunks: int = 16  # Fewer do not repay finding the features that need copies.
    least_sigma: float = 0.6  # Per thread. At 1/2, an error in a settled direction never fades.
    copy_reuse: int = 25  # Entries a feature in a chunk, that make copying all weights cheap.

    # Partitions; see :mod:`realignment`.
    realign_fall: float = 300.0  # Once the rows' gaps fall so far, disagreement may be the rest.
    realign_stall: float = 0.7  # An epoch that leaves more of them has stalled.
    realign_waits: tuple[int, int] = (4, 3)  # Epochs after a stall, and to absorb a move.
    realign_share: float = 0.7  # A full move overshoots where a partition has few rows a weight.
    realign_residual: float = 100.0  # A move that upsets more, per gap closed, does not pay.
    realign_divergence: float = 4.0  # A gap that has grown so much shows that moves do harm.
    rows_to_absorb: int = 100  # A class and partition. Fewer run away after a large move.

    # Active sets; see :mod:`active_schedule`.
    first_limit: int = 32  # Competitors in a row. A hinge seldom needs more.
    limit_growth: int = 4  # Full epochs are dear, so the limit rises in few steps.
    longest_wait: int = 10  # Epochs between full ones. A sample can miss the rows that matter.
    allowance: tuple[float, float] = (0.25, 0.01)  # Of tol or the gap: it cannot delay the end.
    least_kept: float = 1e-3  # Times e^-depth. Dropping a larger dual would upset the weights.
    spent_share: float = 0.02  # Of a completion's gap. Epochs gain no more without a new one.
    rough_gap: float = 0.05  # At a larger relative gap, a new sample gains more than a completion.
    # Bounds on a sampled class's curvature over the ridge. Above the second, a sample is too rough
    # a picture of the tail to converge on; below the first, it gains nothing.
    roughness: tuple[float, float] = (0.02, 0.3)
    least_depth: float = 4.0  # A class with a probability over e^-4 is too heavy to sample.
    staleness: float = 2.0  # A sample up to so much noisier than a fresh one is not worth renewing.
    dense_share: float = 0.15  # With more of the classes active, whole rows are faster.

    # Snapshots; see :mod:`snapshots` and :mod:`tails`.
    n_groups: int = 8  # Each costs two copies of the weights; fewer make coarser moves.
    most_slots: int = 128  # Of a row, and half under 768 classes: well below a dense row's cost.
    slot_fill: float = 0.4  # On average, which leaves room for rows with many competitors.
    least_fill: float = 0.4  # Of that. With fewer classes, an update is hardly cheaper.
    light_tail: float = 0.025  # Over the active competitors. Lighter is not worth more classes.
    most_tail_load: float = 0.1  # Probability times q_ii, which a tail's step ignores.
    tail_patience: float = 0.45  # Heaviness times the epochs between two moves. More is unstable.
    snapshot_reach: float = 0.9  # Of the way to the weights. A full move can overshoot.
    unseen_gap: float = 3.0  # A move does not see the gap of the classes that it makes active.
    # Dense epochs do better unless 2 moves of each snapshot, within 10 epochs, cut the gap by 4.
    lag: tuple[int, int, float] = (2, 10, 4.0)

    def as_first_release(self, has_dense_rows: bool) -> "DualConfig":
        """The settings of version 0.1.0, whose very iterates some certificates rest on."""
        loads = (1.6, 1.3) if has_dense_rows else (1.2, 1.1)
        kinked = Pace(*loads, 0.0, 0.5, 1e-3, (5, 100), 1.0)
        return replace(
            self, kinked=kinked, kinked_on_shards=kinked, least_classes=0, polish_epochs=0
        )


TUNED = DualConfig()

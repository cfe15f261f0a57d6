"""`node_score: least-fragmentation`."""

from pipeline.core.placement.scoring import Scorer


class LeastFragmentation(Scorer):
    pass

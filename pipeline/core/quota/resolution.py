"""From quotas as they are written to plain numbers, for a cluster of a given size."""

from collections.abc import Iterable, Mapping
from math import floor
from typing import Final

from pipeline.core.model.accounts import FlavorResource
from pipeline.core.model.labels import carries
from pipeline.core.model.resources import Resources, add
from pipeline.core.quota.bounds import Bounds
from pipeline.core.quota.division import divide_exactly, divide_in_turn
from pipeline.core.quota.terms import Terms, WrittenQuotas
from topics.config import Config

_NO_TERMS: Final = Terms()


def resolve(config: Config, totals: Mapping[str, Resources]) -> dict[str, dict[FlavorResource, Bounds]]:
    """Every queue's bounds. `config` must be valid, and `totals` is as `flavor_totals` gives it."""
    return Resolution(WrittenQuotas(config), totals).bounds()


def follows_cluster(config: Config) -> bool:
    """Whether any bound can change with the nodes."""
    return Resolution(WrittenQuotas(config), {}).used_totals


def flavor_totals(config: Config, nodes: Iterable[tuple[Mapping[str, str], Resources]]) -> dict[str, Resources]:
    """What the nodes of each flavor hold together."""
    named = {entry.flavor for queue in config.queues.values() for entry in queue.quotas}
    totals: dict[str, Resources] = {flavor: {} for flavor in sorted(named | config.flavors.keys())}
    for labels, resources in nodes:
        for name, total in totals.items():
            flavor = config.flavors.get(name)
            if flavor is None or carries(labels, flavor.labels.items()):
                add(total, resources)
    return totals


class Resolution:
    """One pass down the tree. A `key` is a flavor and a resource. The queue None is the whole cluster."""

    def __init__(self, written: WrittenQuotas, totals: Mapping[str, Resources]) -> None:
        self._config = written.config
        self._totals = totals
        self._order = written.order
        self._children = written.children
        self._terms = written.terms
        self.used_totals = False
        self.claims = written.claims
        self.granted: dict[tuple[str, FlavorResource], int] = {}
        """Stated guarantees. Those left out are sums, which `bounds` works out."""
        self.maximum: dict[tuple[str, FlavorResource], int] = {}
        self.cut: dict[tuple[str, FlavorResource], int] = {}
        """What a guarantee was before its own `max` cut it."""
        self._ceilings: dict[str | None, dict[FlavorResource, int]] = {None: {}}
        self._share_out(None)
        for name in self._order:
            self._settle(name)
            self._share_out(name)

    def bounds(self) -> dict[str, dict[FlavorResource, Bounds]]:
        bounds: dict[str, dict[FlavorResource, Bounds]] = {}
        for name in reversed(self._order):
            below = dict.fromkeys(self._terms[name], 0)
            for child in self._children[name]:
                for key, theirs in bounds[child].items():
                    below[key] = below.get(key, 0) + theirs.guaranteed
            bounds[name] = {key: self._bounds(name, key, below[key]) for key in sorted(below)}
        return {name: bounds[name] for name in self._order}

    def _bounds(self, name: str, key: FlavorResource, below: int) -> Bounds:
        terms = self._terms[name].get(key, _NO_TERMS)
        guaranteed = self.granted.get((name, key), below)
        if (name, key) in self.maximum:
            borrow: int | None = max(0, self.maximum[name, key] - guaranteed)
        else:
            borrow = None if self._config.queues[name].parent is None else terms.borrow
        return Bounds(guaranteed, borrow, None if terms.lend is None else min(terms.lend, guaranteed))

    def _total(self, flavor: str, resource: str) -> int:
        self.used_totals = True
        return self._totals.get(flavor, {}).get(resource, 0)

    def _settle(self, name: str) -> None:
        """Cut the queue's guarantees to its maximums, and note the most that it can have."""
        parent = self._config.queues[name].parent
        ceilings = self._ceilings[name] = dict(self._ceilings[parent]) if self._children[name] else {}
        for key, terms in self._terms[name].items():
            most, granted = self.maximum.get((name, key)), self.granted.get((name, key))
            if granted is not None:
                if most is not None and most < granted:
                    self.cut[name, key], self.granted[name, key] = granted, most
                elif most is None and parent is None:
                    most = granted
                elif most is None and terms.borrow is not None:
                    most = granted + terms.borrow
            if most is not None:
                ceilings[key] = min(most, ceilings.get(key, most))

    def _share_out(self, giver: str | None) -> None:
        in_turn = giver is not None and self._config.queues[giver].split == "in-turn"
        for child in self._children[giver]:
            self._set_maximums(child, self._ceilings[giver], in_turn)
        claims = self.claims.get(giver, {})
        for key in sorted(claims, key=lambda key: key[1] != "memory"):
            if giver is None:
                relative = any(term.kind != "amount" for term in claims[key].values())
                parts = divide_exactly(self._total(*key) if relative else 0, claims[key], binding=False)
            elif in_turn:
                caps = self._caps(giver, key, claims[key])
                parts = divide_in_turn(self.granted[giver, key], claims[key], caps)
            else:
                parts = divide_exactly(self.granted[giver, key], claims[key], binding=True)
            for name, part in parts.items():
                self.granted[name, key] = part

    def _set_maximums(self, name: str, above: Mapping[FlavorResource, int], in_turn: bool) -> None:
        for entry in self._config.queues[name].quotas:
            wanted: dict[FlavorResource, int] = {}
            for resource in entry.resources:
                key = entry.flavor, resource
                if (term := self._terms[name][key].max) is not None:
                    whole = above[key] if key in above else self._total(*key) if term.kind == "percent" else 0
                    wanted[key] = floor(term.of(whole))
            too_high = [key for key, most in wanted.items() if most > above.get(key, most)]
            dropped = any(resource in entry.drop_max_with for _, resource in too_high)
            for key, most in wanted.items():
                ceiling = above.get(key, most)
                self.maximum[name, key] = ceiling if dropped else min(most, ceiling) if in_turn else most

    def _caps(self, giver: str, key: FlavorResource, names: Iterable[str]) -> dict[str, int]:
        """Each queue's `max`. As in YARN, a queue that got none of its parent's memory gets nothing else."""
        memory = key[0], "memory"
        caps = {}
        for name in names:
            if self.granted.get((giver, memory)) and self.granted.get((name, memory)) == 0:
                caps[name] = 0
            elif (name, key) in self.maximum:
                caps[name] = self.maximum[name, key]
        return caps

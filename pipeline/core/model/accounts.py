"""Quota and usage for one queue, flavor and resource, with Kueue's arithmetic of borrowing and lending."""

from __future__ import annotations

from typing import Final, TypeAlias

from pipeline.core.model._gil import let_threads_run
from pipeline.core.model.signals import Signal

FlavorResource: TypeAlias = tuple[str, str]

UNLIMITED: Final = 1 << 200
NO_FLAVOR: Final = ""
"""The flavor of what a queue without quotas uses, and of limits that span flavors."""


class Account(Signal):
    """Accounts form a tree, as their queues do. A plain limit is an account with no parent."""

    def __init__(
        self, queue: str, key: FlavorResource, parent: Account | None, height: int = 0, limit: int = 0
    ) -> None:
        self.queue = queue
        self.key = key  # the flavor and the resource
        self.parent = parent
        self.height = height
        self.user: str | None = None
        self.guaranteed = limit  # as configured, for the whole subtree
        self.quota = limit  # the guarantee, less what children refuse to lend
        self.local_quota = 0  # the part of `quota` that is not lent
        self.ceiling = limit  # `quota` plus what may be borrowed
        self.used = 0  # counts against `quota`, and leaves out children's use of their `local_quota`
        self.held = 0  # everything that the subtree holds

    def charge(self, amount: int) -> None:
        """A negative amount is a refund."""
        let_threads_run()
        account: Account | None = self
        passed_on = amount
        while account is not None:
            before = account.used
            account.used = before + passed_on
            account.held += amount
            if account.local_quota:
                passed_on = max(account.used, account.local_quota) - max(before, account.local_quota)
            account = account.parent

    def path(self) -> list[Account]:
        return [self, *self.parent.path()] if self.parent else [self]

    def local_available(self) -> int:
        return self.local_quota - self.used if self.local_quota > self.used else 0

    def available(self) -> int:
        """What the queue could still take, borrowing included. Negative after a quota cut or an adoption."""
        room = self.ceiling - self.used
        if self.parent is None:
            return room
        lent = self.parent.available() + (self.local_available() if self.local_quota else 0)
        return lent if lent < room else room

    def potential(self, of_parent: int | None = None) -> int:
        """What would be available if nothing ran. Give the parent's, if known, to save walking up."""
        if self.parent is None:
            return self.ceiling
        above = self.parent.potential() if of_parent is None else of_parent
        return min(self.ceiling, self.local_quota + above)

    def lending_ancestor(self, amount: int) -> Account:
        """The nearest account whose own quota holds `amount`, or else the top one."""
        account = self
        while account.parent is not None and account.used + amount > account.quota:
            amount -= account.local_available()
            account = account.parent
        return account

    def first_exceeded(self, amount: int) -> tuple[Account, int] | None:
        """The nearest account whose ceiling `amount` would pass, and how much of it would get that far."""
        account: Account | None = self
        while account is not None:
            if account.used + amount > account.ceiling:
                return account, amount
            if account.local_quota:
                amount -= account.local_available()
            account = account.parent
        return None

    def value(self, enough: int) -> int:
        return self.ceiling - self.used


Charges: TypeAlias = list[tuple[Account, int]]
"""What one task uses of each account."""


def exceeds_quota(charges: Charges, times: int) -> bool:
    """Whether this many tasks would have to borrow."""
    for account, amount in charges:  # noqa: SIM110 - a generator costs three times as much
        if account.used + amount * times > account.quota:
            return True
    return False

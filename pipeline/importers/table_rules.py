"""The mapping for one table: the user's rules, filled in from the columns that have usual names."""

from collections.abc import Iterator
from typing import Final

from msgspec.structs import replace

from pipeline.importers import columns
from pipeline.importers.columns import MAX_PER_NODE, SERVICE, Column
from pipeline.importers.table import Table, column_key
from pipeline.mapping.fields import PLACEHOLDER
from pipeline.mapping.schema import Item, Rule, Source, Test
from pipeline.mapping.units import BYTE_UNITS
from topics.errors import InputError
from topics.quantities import is_bytes

SUBMITTED: Final = "workload-submitted"
_USUAL: Final = {SUBMITTED: columns.JOB, "node-changed": columns.NODE}
_DLRM: Final = frozenset(("instancesn", "rdmarequest", "maxinstancepernode"))
_SURELY_BYTES: Final = 2**24


def columns_read(item: Item) -> Iterator[str]:
    yield from item.when
    for source in item.fields.values():
        if isinstance(source, str):
            yield source
        elif isinstance(source, Source):
            yield from source.all_paths()
            yield from PLACEHOLDER.findall(source.template or "")
        else:
            for inner in source:
                yield from columns_read(inner)


class TableRules:
    def __init__(self, table: Table, units: dict[str, str]) -> None:
        """`units` are the user's, by column."""
        self._table = table
        self._units = table.take_units() | units
        self.numeric: set[str] = set()
        """The columns that were recognised as amounts or times."""

    def completed(self, rule: Rule) -> Rule:
        table = self._table
        fields = {name: self._with_user_unit(source) for name, source in rule.fields.items()}
        taken = {column_key(path) for path in columns_read(replace(rule, when={}))}
        found = columns.recognise(_USUAL.get(rule.type or "", {}), table.names)
        service, limit = found.pop(SERVICE, None), found.pop(MAX_PER_NODE, None)
        if rule.type == SUBMITTED and (queue_from := table.trace.options.queue_from):
            table.require(queue_from)
            fields["queue"] = queue_from
        if "pod_sets" in fields:
            found = {name: column for name, column in found.items() if "." not in name and name != "count"}
        texts = (column.key for name, column in found.items() if not columns.units_of(name))
        table.sampled -= set(texts) - taken  # an id such as 12.0 says nothing of decimal marks
        meanings = []
        for name, column in found.items():
            if name not in fields and column.key not in taken:
                unit = self._unit(name, column)
                fields[name] = Source(paths=table.names[column.key], unit=unit)
                shown_unit = f" in {self._shown_unit(name, unit)}" if unit else ""
                meanings.append(f"{name} from {table.names[column.key]}{shown_unit}")
        if limit and fields.keys().isdisjoint(("constraints", "pod_sets")):
            group = table.names[service.key] if service else fields.get("queue")
            fields["constraints"] = [_per_node_limit(table.names[limit.key], group)]
            meanings.append(f"a max-per-node constraint on each service from {table.names[limit.key]}")
        if meanings:
            table.trace.assume(f"going by the header of {table.file.name}, " + ", ".join(meanings))
        return replace(rule, fields=fields, topic=[])

    def _with_user_unit(self, source: str | Source | list[Item]) -> str | Source | list[Item]:
        source = Source(paths=source) if isinstance(source, str) else source
        if isinstance(source, Source) and source.unit is None and source.all_paths():
            return replace(source, unit=self._units.get(column_key(source.all_paths()[0])))
        return source

    @staticmethod
    def _shown_unit(name: str, unit: str) -> str:
        binary = is_bytes(name.partition(".")[2]) and BYTE_UNITS.get(unit.lower())
        return f"{binary}B" if binary else unit

    def _unit(self, name: str, column: Column) -> str | None:
        table = self._table
        if not columns.units_of(name):
            return None
        self.numeric.add(column.key)
        if unit := self._units.get(column.key, column.unit):
            return unit
        if name in columns.TIMES and (unit := table.time_unit(column.key)):
            return unit
        if name in columns.TIMES + columns.DURATIONS:
            if next(table.numbers(column.key), None) is not None:
                table.trace.assume(
                    f"the numbers in {table.names[column.key]} are seconds; --unit gives another"
                )
            return None
        return self._size_unit(column.key) if is_bytes(name.partition(".")[2]) else None

    def _size_unit(self, key: str) -> str | None:
        table, name = self._table, self._table.names[key]
        if table.names.keys() >= _DLRM:
            table.trace.assume("these are the columns of Alibaba's DLRM trace, whose sizes are GiB")
            return "GiB"
        bare = (number for number in table.numbers(key) if number > 0)
        if (small := next((number for number in bare if number < _SURELY_BYTES), None)) is not None:
            raise InputError(
                f"{table.file.name}: {name} has sizes without a unit, such as {small}; "
                f"give it with --unit '{name}=GiB' (or MiB, or bytes)"
            )
        return "bytes" if any(table.numbers(key)) else None


def _per_node_limit(column: str, group: str | Source | list[Item] | None) -> Item:
    fields: dict[str, str | Source | list[Item]] = {"kind": Source(value="max-per-node"), "max": column}
    return Item(when={column: Test(above=0)}, fields=fields | ({"group": group} if group else {}))

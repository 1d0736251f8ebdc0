"""How a table is declared: a class types its rows, and `table` derives the columns from it."""

from dataclasses import dataclass, field, fields
from datetime import UTC, date, datetime
from types import NoneType, UnionType
from typing import Any, dataclass_transform, get_args

import sqlalchemy as sa


class UtcDateTime(sa.TypeDecorator[datetime]):
    """A datetime that is aware on both databases. It is stored as UTC: SQLite keeps no offset."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


Key = sa.BigInteger().with_variant(sa.Integer, "sqlite")  # SQLite numbers only INTEGER keys

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)


_SQL_TYPES = {
    str: sa.Text,
    int: sa.Integer,
    float: sa.Double,
    bool: sa.Boolean,
    bytes: sa.LargeBinary,
    date: sa.Date,
    datetime: UtcDateTime,
}


def column(*, refers_to: str | None = None, **options: Any) -> Any:
    """Declare a field with `Column`'s options. `refers_to` is a foreign key: "studies.id"."""
    return field(metadata={"refers_to": refers_to} | options)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(column,))
class TableRow:
    """A frozen dataclass with a field for each column. Only `X | None` may be NULL."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


class NumberedRow(TableRow):
    """A row with an `id`. Ids rise and are never used again, even after an erasure."""

    id: int = column(type_=Key, primary_key=True)


def table(name: str, row: Any, *constraints: Any) -> sa.Table:
    """Declare the table whose rows are of the class `row`. Lists and dicts are stored as JSON."""
    columns = []
    for each in fields(row):
        kinds = get_args(each.type) if isinstance(each.type, UnionType) else (each.type,)
        options: dict[str, Any] = {"nullable": NoneType in kinds, **each.metadata}
        if target := options.pop("refers_to", None):
            kind = sa.ForeignKey(target)
        else:
            kind = options.pop("type_", _SQL_TYPES.get(kinds[0], sa.JSON(none_as_null=True)))
        columns.append(sa.Column(each.name, kind, **options))
    numbered = issubclass(row, NumberedRow)
    return sa.Table(name, metadata, *columns, *constraints, sqlite_autoincrement=numbered)

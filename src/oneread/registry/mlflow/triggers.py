"""Database triggers that keep the record frozen for clients that come without the plugins.

They also close the gap between a plugin's check and MLflow's write. oneread's own transactions
pass because they raise `oneread_head.writing`, and lower it before anyone else can see it.
"""

from collections.abc import Iterator

import sqlalchemy as sa

from oneread.registry.mlflow import names

MESSAGE = "oneread has frozen this part of the record, and only its own commands change it"

_ALL = ("INSERT", "UPDATE", "DELETE")


def _frozen(kind: str, column: str) -> str:
    match = f"f.kind = '{kind}' AND f.id = CAST(ROW.{column} AS TEXT)"
    return f"EXISTS (SELECT 1 FROM oneread_frozen f WHERE {match})"


def _starts(value: str, *prefixes: str) -> str:
    return "(" + " OR ".join(f"substr({value}, 1, {len(p)}) = '{p}'" for p in prefixes) + ")"


def _changed(*columns: str) -> str:
    return "(" + " OR ".join(f"OLD.{column} IS_NOT NEW.{column}" for column in columns) + ")"


_RUN, _MODEL = _frozen("run", "run_uuid"), _frozen("model", "name")
_EXPERIMENT = _frozen("experiment", "experiment_id")
_RESERVED = _starts("lower(ROW.key)", *names.RESERVED)
_MLFLOWS = f"{_starts('ROW.key', 'mlflow.')} AND ROW.key <> '{names.NOTE}'"
_STAGE_ALIAS = f"lower(ROW.alias) IN ('{names.LOCKED}', '{names.EVALUATED}')"
_SELECTED = f"lower(ROW.alias) = '{names.SELECTED}'"
_GAVE_SELECTED = (
    "EXISTS (SELECT 1 FROM model_version_tags t "
    f"WHERE t.name = ROW.name AND t.key = '{names.HAS_SELECTED}')"
)
_VERSION_COLUMNS = ("name", "version", "source", "storage_location", "run_id", "current_stage")
_OF_FROZEN_MODEL = (
    "EXISTS (SELECT 1 FROM logged_models m JOIN oneread_frozen f "
    "ON f.kind = 'run' AND f.id = m.source_run_id WHERE m.model_id = ROW.model_id)"
)
_OF_VERSION = f"{_MODEL} AND {_RESERVED} OR {_starts('lower(ROW.key)', 'oneread.')}"
_HIDING = f"{_MODEL} AND ROW.key = '{names.IS_PROMPT}'"
_IN_PROGRESS = (
    f"EXISTS (SELECT 1 FROM tags t WHERE t.run_uuid = ROW.run_uuid AND t.key = '{names.KIND}') "
    "AND EXISTS (SELECT 1 FROM experiments e JOIN oneread_leases l ON l.study = e.name "
    "WHERE e.experiment_id = ROW.experiment_id)"
)

# Table, operations, and when to refuse. ROW stands for the old row and for the new one.
_RULES: list[tuple[str, tuple[str, ...], str]] = [
    ("oneread_ledger", _ALL, "1 = 1"),
    ("oneread_blobs", _ALL, "1 = 1"),
    ("oneread_frozen", _ALL, "1 = 1"),
    ("experiments", ("DELETE",), _EXPERIMENT),
    (
        "experiments",
        ("UPDATE",),
        f"{_EXPERIMENT} AND {_changed('name', 'lifecycle_stage', 'artifact_location')}",
    ),
    ("runs", ("DELETE",), _RUN),
    ("runs", ("UPDATE",), f"{_RUN} OR {_changed('name', 'lifecycle_stage')} AND {_IN_PROGRESS}"),
    ("params", _ALL, _RUN),
    ("metrics", _ALL, _RUN),
    ("latest_metrics", _ALL, _RUN),
    ("tags", _ALL, f"{_RUN} AND ({_RESERVED} OR {_MLFLOWS})"),
    ("inputs", _ALL, f"({_frozen('run', 'source_id')} OR {_frozen('run', 'destination_id')})"),
    ("logged_models", _ALL, _frozen("run", "source_run_id")),
    ("logged_model_params", _ALL, _OF_FROZEN_MODEL),
    ("logged_model_metrics", _ALL, _OF_FROZEN_MODEL),
    ("registered_models", ("DELETE",), _MODEL),
    ("registered_models", ("UPDATE",), f"{_MODEL} AND {_changed('name')}"),
    ("model_versions", ("INSERT", "DELETE"), _MODEL),
    ("model_versions", ("UPDATE",), f"{_MODEL} AND {_changed(*_VERSION_COLUMNS)}"),
    ("registered_model_tags", ("INSERT", "UPDATE"), _HIDING),
    ("model_version_tags", ("INSERT", "UPDATE"), f"({_OF_VERSION} OR {_HIDING})"),
    ("model_version_tags", ("DELETE",), f"({_OF_VERSION})"),
    (
        "registered_model_aliases",
        ("INSERT", "UPDATE"),
        f"{_MODEL} AND ({_STAGE_ALIAS} OR {_SELECTED})",
    ),
    (
        "registered_model_aliases",
        ("DELETE",),
        f"{_MODEL} AND ({_STAGE_ALIAS} OR {_SELECTED} AND {_GAVE_SELECTED})",
    ),
]


def _statements(dialect: str) -> Iterator[tuple[str, str]]:
    """Each trigger's name, and the statement that defines what it does."""
    for table, operations, rule in _RULES:
        for operation in operations:
            rows = {"INSERT": ["NEW"], "UPDATE": ["OLD", "NEW"], "DELETE": ["OLD"]}[operation]
            when = " OR ".join(f"({rule.replace('ROW.', f'{row}.')})" for row in rows)
            when = f"({when}) AND NOT EXISTS (SELECT 1 FROM oneread_head WHERE writing = 1)"
            name = f"oneread_{table}_{operation.lower()}"
            create = f"CREATE TRIGGER {name} BEFORE {operation} ON {table} FOR EACH ROW"
            if dialect == "sqlite":
                when = when.replace("IS_NOT", "IS NOT")
                yield name, f"{create} WHEN {when} BEGIN SELECT RAISE(ABORT, '{MESSAGE}'); END"
            else:
                when = when.replace("IS_NOT", "IS DISTINCT FROM")
                body = f"IF {when} THEN RAISE EXCEPTION '{MESSAGE}'; END IF; RETURN {rows[-1]};"
                function = f"FUNCTION {name}() RETURNS trigger AS $$ BEGIN {body} END $$"
                sql = f"CREATE {function} LANGUAGE plpgsql; {create} EXECUTE FUNCTION {name}()"
                yield name, sql


def are_installed(connection: sa.Connection) -> bool:
    expected = dict(_statements(connection.dialect.name))
    if connection.dialect.name == "sqlite":
        query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
    else:
        query = "SELECT tgname, prosrc FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid"
        query += " WHERE tgenabled <> 'D'"
    actual: dict[str, str] = {name: sql for name, sql in connection.exec_driver_sql(query)}  # noqa: C416
    return all(name in actual and actual[name] in sql for name, sql in expected.items())


def install(connection: sa.Connection) -> None:
    remove(connection)
    for _, sql in _statements(connection.dialect.name):
        connection.exec_driver_sql(sql)


def remove(connection: sa.Connection) -> None:
    for name, _ in _statements(connection.dialect.name):
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql(f"DROP TRIGGER IF EXISTS {name}")
        else:
            connection.exec_driver_sql(f"DROP FUNCTION IF EXISTS {name} CASCADE")

"""Triggers that keep history append-only, whoever is connected."""

from sqlalchemy import Connection

from laserscar_pacs.db.states import StudyState

_NOT_ERASING = (
    f"NOT EXISTS (SELECT 1 FROM studies WHERE id = OLD.study_id AND state = '{StudyState.ERASING}')"
)
ERASABLE = ("scores", "reports", "reviews", "drawn_eyes", "masked_readings")
PERMANENT = ("audit_events", "model_changes")

# Trigger name -> table, operation, and the condition under which it is refused.
GUARDS = {
    f"{table}_no_{operation}": (
        table,
        operation,
        _NOT_ERASING if operation == "delete" and table in ERASABLE else "TRUE",
    )
    for table in (*ERASABLE, *PERMANENT)
    for operation in ("update", "delete")
}


def drop_triggers(connection: Connection) -> None:
    for name in GUARDS:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(f"DROP FUNCTION IF EXISTS {name} CASCADE")
        else:
            connection.exec_driver_sql(f"DROP TRIGGER IF EXISTS {name}")


def create_triggers(connection: Connection) -> None:
    for name, (table, operation, refused) in GUARDS.items():
        trigger = f"CREATE TRIGGER {name} BEFORE {operation} ON {table} FOR EACH ROW"
        message = f"'{table} is append-only'"
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(
                f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
                f"IF {refused} THEN RAISE EXCEPTION {message}; END IF; RETURN OLD; END $$"
            )
            connection.exec_driver_sql(f"{trigger} EXECUTE FUNCTION {name}()")
        else:
            connection.exec_driver_sql(
                f"{trigger} WHEN {refused} BEGIN SELECT RAISE(ABORT, {message}); END"
            )

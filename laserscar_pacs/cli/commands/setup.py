"""Commands for setting a node up: `init`, `db upgrade` and `doctor`."""

from dataclasses import asdict
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from laserscar_pacs.cli import options, output
from laserscar_pacs.cli.context import DEFAULT_CONFIG, config_file, node_of, settings_of
from laserscar_pacs.cli.groups import command_group
from laserscar_pacs.errors import SettingsError

db = command_group("Upgrade the database, or move it to PostgreSQL.")


def init(
    context: typer.Context,
    file: Annotated[
        Path | None,
        typer.Argument(help="The file to write. Default: the --config file, or laserscar.toml."),
    ] = None,
    live: Annotated[
        bool,
        typer.Option(
            "--live/--silent",
            help="A live node sends its results. A silent node scores and stores studies, but "
            "sends nothing. Start silent, so that you can measure the node first.",
        ),
    ] = False,
) -> None:
    """Write a settings file to start from.

    The command never replaces a file that exists.
    """
    file = file or context.obj or DEFAULT_CONFIG
    if file.is_dir():
        file /= DEFAULT_CONFIG
    starter = resources.files("laserscar_pacs.cli").joinpath("starter.toml").read_text("utf-8")
    if live:
        starter = starter.replace('mode = "silent"', 'mode = "live"  ', 1)
    with output.create_private(file, "x") as stream:  # it may come to hold a database password
        stream.write(starter)
    print(f"Wrote {file}. Edit it, then run: laserscar --config {file} doctor")
    if live:
        print("The node is live: it will send its results, although no trial has measured it here.")
        print(
            "State your limits under [acceptance]. `laserscar status` then shows each limit that "
            "is not yet met."
        )
    else:
        print('The node is silent: it will send nothing until you set mode = "live".')
        print("State your limits under [acceptance] before you start the node.")
        print(
            "After the trial, run `laserscar grades import FILE`, and then `laserscar report "
            "go-live`."
        )


@db.command()
def upgrade(context: typer.Context) -> None:
    """Upgrade the database and the stored models to this release.

    Stop the node on every machine and make a backup first, because an upgrade cannot be undone. On
    a new site, the command creates the data folder and the database.
    """
    from laserscar_pacs.db.schema import migrate
    from laserscar_pacs.jobs.node import connect
    from laserscar_pacs.jobs.operations.missing_sketches import add_missing_sketches
    from laserscar_pacs.jobs.operations.upgrade import upgrade_site

    with connect(settings_of(context)) as node:
        upgrade_site(node, print)
        print(f"{node.database.name} is at schema {migrate.REVISION}.", flush=True)
        add_missing_sketches(node, print)


def doctor(
    context: typer.Context,
    format_: options.TextOrJson = "table",
) -> None:
    """Check the installation, and say how to fix each fault.

    The command checks the settings, folders, free space, database, model, decoders, ports,
    certificates and destinations. On a live node, it also names each acceptance limit that is not
    met. It changes nothing. It exits with 1 if a check fails, and with 2 if the settings are wrong.
    """
    from laserscar_pacs.jobs.node import connect
    from laserscar_pacs.jobs.operations.doctor import Check, examine

    checks: list[Check] = []

    def show(check: Check) -> None:
        checks.append(check)
        if format_ == "table":
            mark = "FAIL" if not check.passed else "warn" if check.fix else "ok"
            print(f"{mark:<6}{check.name}: {check.detail}", flush=True)
            if check.fix:
                print(f"      Fix: {check.fix}")

    source = config_file(context) or "the defaults"
    try:
        with connect(settings_of(context)) as node:
            show(Check("settings", True, f"{source}, in {node.settings.mode} mode"))
            for check in examine(node):
                show(check)
    except SettingsError as error:
        show(
            Check(
                "settings",
                False,
                str(error),
                "Correct the settings. docs/reference/settings.md describes each one.",
            )
        )
    if format_ == "json":
        print(output.to_json([asdict(check) for check in checks], 2))
    if not all(check.passed for check in checks):
        raise typer.Exit(1 if checks[0].passed else SettingsError.exit_code)


@db.command()
def move(
    context: typer.Context,
    url: Annotated[
        str,
        typer.Argument(
            help="The URL of an empty PostgreSQL database, such as postgresql://user@host/name. "
            "Give the password in the variable PGPASSWORD."
        ),
    ],
) -> None:
    """Copy the SQLite database to PostgreSQL.

    Stop the node first. The command compares each copied table with its source, and does not change
    the SQLite file. Afterwards, set database_url to the new database. Keep data_dir, which still
    holds the images.
    """
    from laserscar_pacs.jobs.operations.move_database import move_database

    with node_of(context) as node:
        counts = move_database(node, url)
    print(f"Copied and verified {len(counts)} tables, with {sum(counts.values()):,} rows.")
    print("Now set database_url to that database, keep data_dir as it is, and start the node.")

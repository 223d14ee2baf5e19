"""Connections to DuckDB, SQLite and a temporary PostgreSQL server."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import psycopg
import pytest


def find_postgres_directory():
    """Return the directory of the server's programs, which Debian does not put on PATH."""
    on_path = shutil.which("initdb")
    paths = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return paths[-1].resolve().parent if paths else None


@pytest.fixture(scope="session")
def postgres_connection():
    """Start a server that listens only on a Unix socket in a temporary directory."""
    programs = find_postgres_directory()
    if programs is None or sys.platform == "win32":
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def run_program(name, *arguments):
            command = [programs / name, "--pgdata", f"{directory}/data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, timeout=120)

        run_program("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-F -k {directory} -c listen_addresses=''"
        run_program("pg_ctl", "start", "--log", f"{directory}/log", "--options", options)
        try:
            with psycopg.connect(host=directory, user="test", dbname="postgres") as connection:
                yield connection
        finally:
            run_program("pg_ctl", "stop", "--mode", "immediate")


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def dialect(request):
    return request.param


@pytest.fixture
def connection(request, dialect):
    """A connection to an empty database."""
    if dialect == "postgres":
        shared = request.getfixturevalue("postgres_connection")
        yield shared
        shared.rollback()
    else:
        with closing({"duckdb": duckdb, "sqlite": sqlite3}[dialect].connect(":memory:")) as own:
            yield own

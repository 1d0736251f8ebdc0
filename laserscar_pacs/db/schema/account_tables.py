"""Tables of users, logins and API tokens."""

from sqlalchemy import Column, ForeignKey, Table, Text

from laserscar_pacs.db.schema.columns import UtcDateTime, numbered, required
from laserscar_pacs.db.schema.columns import metadata as metadata

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    required("role", Text),
    required("password_hash", Text),
    required("created_at", UtcDateTime),
)

logins = Table(
    "logins",
    metadata,
    Column("hash", Text, primary_key=True),
    required("name", ForeignKey("users.name")),
    required("created_at", UtcDateTime),
    required("seen_at", UtcDateTime),
)

login_attempts = numbered(
    "login_attempts",
    required("name_hash", Text),
    required("address", Text),
    required("at", UtcDateTime),
)

api_tokens = Table(
    "api_tokens",
    metadata,
    Column("name", Text, primary_key=True),
    required("hash", Text, unique=True),
    required("created_at", UtcDateTime),
)
